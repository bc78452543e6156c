package srcpgrpc

import (
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	"github.com/srcp/srcp/srcp"
)

// AuthInfo is the credentials.AuthInfo of a peer without TLS. Its security level is
// credentials.PrivacyAndIntegrity with a key, and otherwise credentials.NoSecurity.
type AuthInfo struct{ credentials.CommonAuthInfo }

// AuthType is "srcp".
func (AuthInfo) AuthType() string { return "srcp" }

func authInfo(encrypted bool) credentials.AuthInfo {
	if encrypted {
		return AuthInfo{credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}}
	}
	return AuthInfo{credentials.CommonAuthInfo{SecurityLevel: credentials.NoSecurity}}
}

// peerAt gives a peer with TLS the credentials.TLSInfo that code written for grpc-go looks for.
func peerAt(session srcp.Session, auth credentials.AuthInfo) peer.Peer {
	if state := session.TLS(); state != nil {
		info := credentials.TLSInfo{State: *state, CommonAuthInfo: credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}}
		if chain := state.PeerCertificates; len(chain) > 0 && len(chain[0].URIs) == 1 && chain[0].URIs[0].Scheme == "spiffe" {
			info.SPIFFEID = chain[0].URIs[0]
		}
		auth = info
	}
	return peer.Peer{Addr: net.UDPAddrFromAddrPort(session.Peer()), AuthInfo: auth}
}

package cat

import (
	"slices"
	"testing"

	"github.com/srcp/srcp/srcp"
)

func TestOnlyCredentialsInUseKeepStrangersOut(t *testing.T) {
	const key, cert, certKey, ca = "SRCP_KEY_FILE", "SRCP_CERT_FILE", "SRCP_CERT_KEY_FILE", "SRCP_CA_FILE"
	for _, test := range []struct {
		flags     srcp.Config
		variables []string
		want      bool
	}{
		{srcp.Config{}, nil, false},
		{srcp.Config{}, []string{key}, true},
		{srcp.Config{}, []string{cert}, false},
		{srcp.Config{}, []string{cert, ca}, true},
		{srcp.Config{KeyFile: "flag"}, []string{cert}, true},
		{srcp.Config{CertFile: "flag"}, []string{ca}, true},
		{srcp.Config{CertFile: "flag"}, []string{key}, false},
		{srcp.Config{CertKeyFile: "flag"}, []string{key, cert}, false},
	} {
		for _, name := range []string{key, cert, certKey, ca} {
			if t.Setenv(name, ""); slices.Contains(test.variables, name) {
				t.Setenv(name, "variable")
			}
		}
		c := command{options: &options{config: test.flags}}
		if got := c.keepsStrangersOut(); got != test.want {
			t.Errorf("got %v with %v and %+v", got, test.variables, test.flags)
		}
	}
}

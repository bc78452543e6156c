package cat_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/srcp/srcp/internal/protocol/wire"
	"github.com/srcp/srcp/internal/test/testkit"
	"github.com/srcp/srcp/internal/test/testpki"
)

// wireConstants returns the names in package wire's list of that type, so that a new one needs no change here.
func wireConstants(t *testing.T, typeName string) (names []string) {
	t.Helper()
	for _, path := range testkit.Value(filepath.Glob("../../protocol/wire/*.go")) {
		for _, decl := range testkit.Value(parser.ParseFile(token.NewFileSet(), path, nil, 0)).Decls {
			list, ok := decl.(*ast.GenDecl)
			if !ok || list.Tok != token.CONST || fmt.Sprint(list.Specs[0].(*ast.ValueSpec).Type) != typeName {
				continue
			}
			for _, spec := range list.Specs {
				names = append(names, spec.(*ast.ValueSpec).Names[0].Name)
			}
		}
	}
	if len(names) == 0 {
		t.Fatalf("package wire has no constants of type %s", typeName)
	}
	return names
}

func plainPacket(kind wire.Type, body []byte) []byte {
	b := slices.Concat(make([]byte, wire.HeaderSize), body, make([]byte, wire.ChecksumSize))
	(&wire.Header{Type: kind, Length: len(b), Session: 1}).Put(b)
	wire.PutChecksum(b)
	return b
}

func TestTsharkKnowsEveryTypeAndFlag(t *testing.T) {
	needTshark(t)
	var datagrams [][]byte
	var words, fields []string
	add := func(kind wire.Type, body []byte, word, want string) {
		datagrams, words, fields = append(datagrams, plainPacket(kind, body)), append(words, word), append(fields, want)
	}
	for i, name := range wireConstants(t, "Type") {
		add(wire.Type(i), nil, strings.TrimPrefix(name, "Type"), fmt.Sprint("type=", i))
	}
	for i, name := range wireConstants(t, "Flags") {
		add(wire.TypeData, (&wire.Data{Flags: 1 << i}).Append(nil), name, "malformed=")
	}
	for i, name := range wireConstants(t, "Status") {
		add(wire.TypeClose, (&wire.Close{Status: wire.Status(i)}).Append(nil), strings.TrimPrefix(name, "Status"), "malformed=")
	}
	for i, name := range wireConstants(t, "PieceFlags") {
		piece := wire.Piece{Flags: 1 << i, Serial: 1, Received: 2, Offset: 3, Bytes: []byte{4}}
		for _, kind := range []wire.Type{wire.TypeHandshake, wire.TypeRenewal} {
			add(kind, piece.Append(nil), name, "piece.serial=1 piece.received=2 piece.offset=3 piece.bytes=04 malformed=")
		}
	}
	add(wire.TypeProof, make([]byte, wire.MaxProofs*len(wire.Proof{})), "Proof", "proof=* malformed=")
	add(wire.TypeProof, make([]byte, (wire.MaxProofs+1)*len(wire.Proof{})), "Proof", "malformed=*")

	asked := strings.Fields("_ws.col.Info srcp.type srcp.malformed srcp.proof srcp.piece.serial srcp.piece.received srcp.piece.offset srcp.piece.bytes")
	frames := dissect(t, captureOf(t, datagrams...), asked, "-d", "udp.port==7000,srcp")
	testkit.Equal(t, "frames", len(frames), len(datagrams))
	for i, f := range frames {
		if f.expect(t, words[i], fields[i]); !slices.Contains(strings.Fields(f["_ws.col.Info"]), words[i]) {
			t.Errorf("the summary %q lacks %s", f["_ws.col.Info"], words[i])
		}
	}
}

func TestTsharkReadsATLSSession(t *testing.T) {
	needTshark(t)
	files, name := testpki.NewAuthority("test").Files(t, "peer.test"), captureName(t)
	l, address := process{}.listen(t, files.Flags()...)
	process{stdin: fileOf(t, "secret")}.start(t, append(files.Flags(), "--server-name", "peer.test", "--pcap", name, address)...).succeeds()
	l.succeeds().wrote("secret")

	var fromClient, fromServer, encrypted bool
	asked := strings.Fields("srcp.type srcp.malformed srcp.crc.bad srcp.payload srcp.encrypted srcp.piece.bytes srcp.piece.from_client")
	for i, f := range dissect(t, open(t, name, os.O_RDONLY), asked) {
		f.expect(t, fmt.Sprint("frame ", i+1), "type=* malformed= crc.bad= payload=")
		if f["srcp.piece.bytes"] != "" {
			byClient := f.flag("srcp.piece.from_client")
			fromClient, fromServer = fromClient || byClient, fromServer || !byClient
		}
		encrypted = encrypted || f["srcp.encrypted"] != ""
	}
	if !fromClient || !fromServer || !encrypted {
		t.Errorf("handshake from the client %t, from the server %t; encrypted packets %t", fromClient, fromServer, encrypted)
	}
}

//go:build linux

package main

// callContender is one way to make calls: a key of ordinaryPrograms, on a network.
type callContender struct{ name, program, network string }

var (
	bareEndpoint = callContender{"bare endpoint", "endpoint", overAuto}
	rpcInline    = callContender{"rpc inline", "rpc inline", overAuto}
	rpcHandoff   = callContender{"rpc", "rpc", overAuto}
	stubsOnSRCP  = callContender{"srcpgrpc", "stubs", overAuto}
	stubsOnTCP   = callContender{"grpc-go", "stubs", overTCP}
	callPeers    = []callContender{stubsOnTCP, {"drpc", "drpc", overTCP}, {"net/rpc", "net/rpc", overTCP}}
)

// callsSuite is packages rpc and srcpgrpc, beside what Go programs use over TCP.
func callsSuite(r *run) {
	layouts := r.pairLayouts()
	var targets []target
	for repeat := range r.repeats {
		for _, at := range layouts {
			measure := func(row string, callers int, variant string, contenders ...callContender) (name string) {
				name = row + ", " + at.name
				for _, c := range contenders {
					if r.wanted(name, c.name) {
						r.table.add(name, c.name, r.runProgram(name, c.network, programRow{program: c.program + variant, callers: callers}, at))
					}
				}
				return name
			}
			usual := append([]callContender{rpcInline, rpcHandoff, stubsOnSRCP}, callPeers...)
			one := measure("1 caller", 1, "", append([]callContender{bareEndpoint}, usual...)...)
			many := measure("64 callers", 64, "", usual...)
			stream := measure("64 KiB stream", 1, " stream", stubsOnSRCP, stubsOnTCP)
			beside := measure("calls beside a stream", 1, " beside", stubsOnSRCP, stubsOnTCP)
			if repeat > 0 {
				continue
			}
			ours, theirs := stubsOnSRCP.name, stubsOnTCP.name
			targets = append(targets, versus(one, medianFigure, rpcInline.name, bareEndpoint.name).max(1.3))
			for _, peer := range callPeers {
				targets = append(targets, versus(many, callsFigure, rpcInline.name, peer.name).min(3), versus(many, callsFigure, rpcHandoff.name, peer.name).min(3))
			}
			targets = append(targets, versus(one, callsFigure, ours, theirs).min(4), versus(many, callsFigure, ours, theirs).min(4),
				versus(stream, callsFigure, ours, theirs).min(1), versus(beside, tailFigure, ours, theirs).max(1))
		}
	}
	r.report(targets...)
}

// Package farm shares a loop of independent items among whatever machines turn up: fast or
// slow, reliable or not, servers or phones.
//
// A coordinator knows how many items there are, and receives each one's result once, in order:
//
//	c, err := farm.Listen(":7200", farm.Job{Items: 1000})
//	report, err := c.Run(ctx, func(r farm.Result) error { … })
//
// A worker supplies the function. It may start before the coordinator, and come and go:
//
//	err := farm.Work(ctx, "host:7200", farm.Worker{}, func(ctx context.Context, item farm.Item) ([]byte, error) { … })
//
// Items may also arrive while the job runs (Job.Source), and a job can stay within one process (New).
//
// The items of a worker that dies or is late go to another. So the function may run more
// than once for an item, but only one result counts.
package farm

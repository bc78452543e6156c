package farm_test

import (
	"context"
	"fmt"
	"log"
	"math/big"

	"github.com/srcp/srcp/srcp/farm"
)

// Which of the first 128 Mersenne numbers are prime? The worker would be on other machines.
func Example() {
	ctx := context.Background()
	coordinator, err := farm.Listen("127.0.0.1:0", farm.Job{Items: 128})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		err := farm.Work(ctx, coordinator.Addr().String(), farm.Worker{Jobs: 2}, func(_ context.Context, item farm.Item) ([]byte, error) {
			n := new(big.Int).Lsh(big.NewInt(1), uint(item.Index))
			if n.Sub(n, big.NewInt(1)).ProbablyPrime(20) {
				return fmt.Append(nil, item.Index, " "), nil
			}
			return nil, nil
		})
		if err != nil {
			log.Print(err)
		}
	}()
	_, err = coordinator.Run(ctx, func(r farm.Result) error {
		fmt.Printf("%s", r.Data)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 2 3 5 7 13 17 19 31 61 89 107 127
}

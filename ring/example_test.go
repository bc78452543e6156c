package ring_test

import (
	"fmt"
	"log"

	"github.com/srcp/srcp/ring"
)

func Example() {
	// Between processes, each would map the same file.
	mem := make([]byte, 4096)
	layout := ring.Layout{Producer: 0, Consumer: 64, Flags: 128, Entries: 192, Size: 8}
	producer, err := ring.NewProducer[uint32](mem, layout)
	if err != nil {
		log.Fatal(err)
	}
	consumer, err := ring.NewConsumer[uint32](mem, layout)
	if err != nil {
		log.Fatal(err)
	}

	producer.Push(10)
	producer.Push(20)
	producer.Publish()

	for entry, ok := consumer.Pop(); ok; entry, ok = consumer.Pop() {
		fmt.Println(entry)
	}
	consumer.Release()
	// Output:
	// 10
	// 20
}

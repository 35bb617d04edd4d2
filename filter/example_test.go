package filter_test

import (
	"fmt"
	"log"

	"mirrord/filter"
)

func ExampleTopics_Match() {
	whitelist, err := filter.Compile(`orders\..*, payments`)
	if err != nil {
		log.Fatal(err)
	}
	blacklist, err := filter.Compile(`.*\.tmp`)
	if err != nil {
		log.Fatal(err)
	}

	topics := filter.Topics{Whitelist: whitelist, Blacklist: blacklist}
	for _, topic := range []string{"orders.eu", "orders.tmp", "payments-old"} {
		mirrored, err := topics.Match(topic)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(topic, mirrored)
	}
	// Output:
	// orders.eu true
	// orders.tmp false
	// payments-old false
}

func ExampleRename() {
	rename := filter.Rename("{source}.{topic}")

	name, err := rename.Apply("east", "orders")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(name)
	fmt.Println(rename.Undo("east", name))
	// Output:
	// east.orders
	// orders true
}

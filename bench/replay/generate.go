//go:build unix

package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"time"
)

const (
	clients        = 5000
	linesPerSecond = 12 // a million in a day
)

var agents = []string{
	"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 Safari/537.36",
	"Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/%d.0 Mobile/15E148 Safari/604.1",
	"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/%d.0",
	"python-requests/2.%d",
}

// generate writes a combined log in which a few clients make most requests, and
// lines are up to 30 s out of order.
func generate(path string, lines int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	random := rand.New(rand.NewPCG(1, 2))
	skewed := func(n int) int { return random.IntN(1 + random.IntN(1+random.IntN(n))) }
	start := time.Date(2025, 10, 10, 0, 0, 0, 0, time.UTC)
	for i := range lines {
		client := skewed(clients)
		switch random.IntN(10) {
		case 0:
			client = random.IntN(clients)
		case 1, 2:
			client = i / 3000 % clients // a crawler's turn
		}
		request, status := fmt.Sprintf("GET /items/%d", skewed(2000)), 200
		switch kind := random.IntN(20); {
		case kind == 0:
			request, status = "POST /login", []int{302, 401}[random.IntN(2)]
		case kind < 4:
			request = fmt.Sprintf("GET /search?q=%d", skewed(2000))
		case kind < 10:
			request = fmt.Sprintf("GET /static/%d.css", skewed(100))
		}
		at := start.Add(time.Duration(i/linesPerSecond+skewed(30)) * time.Second)
		fmt.Fprintf(out, "198.18.%d.%d - - [%s] \"%s HTTP/1.1\" %d %d \"https://shop.example/items/%d\" \"%s\"\n",
			client/256, client%256, at.Format("02/Jan/2006:15:04:05 -0700"), request, status, random.IntN(50_000), skewed(2000),
			fmt.Sprintf(agents[client%len(agents)], 100+client%25))
	}
	return errors.Join(out.Flush(), file.Close())
}

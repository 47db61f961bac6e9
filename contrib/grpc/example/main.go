// This server answers five health checks a minute for each client:
//
//	go run ./example
//	grpcurl -plaintext -v 127.0.0.1:50051 grpc.health.v1.Health/Check
package main

import (
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/weirlimit/weir"
	weirgrpc "github.com/weirlimit/weir/contrib/grpc"
)

func main() {
	lim, err := weir.New(weir.Config{Rules: []weir.Rule{
		{Name: "checks", Match: []string{"/grpc.health.v1.Health/Check"}, Limit: weir.Rates("5/m")},
		{Name: "watches", Match: []string{"/grpc.health.v1.Health/Watch"}, Concurrency: weir.Concurrency{Max: 2}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer(
		grpc.ChainUnaryInterceptor(weirgrpc.Unary(lim.Handler)),
		grpc.ChainStreamInterceptor(weirgrpc.Stream(lim.Handler)),
	)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	socket, err := net.Listen("tcp", "127.0.0.1:50051")
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(server.Serve(socket))
}

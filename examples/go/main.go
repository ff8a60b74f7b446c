// Serves one user of the experiment "signup", and reports a conversion. docs/api.md says how to generate the stubs.
//
// Both calls are safe to repeat as they stand. A pull with no unit, or a reward that is summed, needs a RequestId.
// It is tested with Debian's Go 1.19, grpc-go 1.33 and golang-github-golang-protobuf-1-5-dev.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	pb "example.com/shop/stoprule/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

func main() {
	connection, err := grpc.Dial("127.0.0.1:50051", grpc.WithInsecure())
	check(err)
	defer connection.Close()
	stub := pb.NewExperimentServiceClient(connection)
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()

	unit := proto.String("ann")
	pull, err := stub.Next(ctx, &pb.NextRequest{Name: "signup", Unit: unit})
	check(err)
	if pull.GetAssigned() != nil { // Otherwise serve pull.Arm, uncounted.
		reply, err := stub.Report(ctx, &pb.ReportRequest{Name: "signup", Unit: unit, Reward: proto.Float64(1)})
		check(err)
		fmt.Println(pull.Arm, reply.Fate)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

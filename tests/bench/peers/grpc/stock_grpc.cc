// The service as gRPC's C++ tutorial would have it, with a handler that only copies one answer.
//
//   stock_grpc serve RESPONSE_FILE                      prints its port on loopback
//   stock_grpc ask REQUEST_FILE TARGET IN_FLIGHT COUNT  prints the seconds of each call
#include "meshplan/v1/service.grpc.pb.h"

#include <chrono>
#include <err.h>
#include <fstream>
#include <grpcpp/grpcpp.h>
#include <iostream>

using meshplan::v1::PlannerService;
using meshplan::v1::PlanRequest;
using meshplan::v1::PlanResponse;
using Clock = std::chrono::steady_clock;

template <typename Message> static Message read_message(const char *path)
{
    Message message;
    std::ifstream file(path, std::ios::binary);
    if (!message.ParseFromIstream(&file))
        errx(EXIT_FAILURE, "%s holds no message", path);
    return message;
}

struct CannedPlanner : PlannerService::CallbackService {
    PlanResponse answer;

    grpc::ServerUnaryReactor *Plan(grpc::CallbackServerContext *context, const PlanRequest *,
                                   PlanResponse *response) override
    {
        *response = answer;
        grpc::ServerUnaryReactor *reactor = context->DefaultReactor();
        reactor->Finish(grpc::Status::OK);
        return reactor;
    }
};

static void serve(const PlanResponse &answer)
{
    CannedPlanner planner;
    planner.answer = answer;
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    auto server = builder.RegisterService(&planner).BuildAndStart();
    std::cout << port << std::endl;
    server->Wait();
}

struct Call {
    Clock::time_point start = Clock::now();
    grpc::ClientContext context;
    PlanResponse response;
    grpc::Status status;
};

static void ask(const PlanRequest &request, const char *target, int in_flight, int count)
{
    auto channel = grpc::CreateChannel(target, grpc::InsecureChannelCredentials());
    auto stub = PlannerService::NewStub(channel);
    grpc::CompletionQueue queue;
    for (int started = 0, finished = 0; finished < count; finished++) {
        for (; started < count && started - finished < in_flight; started++) {
            auto *call = new Call;
            stub->AsyncPlan(&call->context, request, &queue)
                ->Finish(&call->response, &call->status, call);
        }
        void *tag;
        bool ok;
        queue.Next(&tag, &ok);
        std::unique_ptr<Call> call(static_cast<Call *>(tag));
        if (!call->status.ok())
            errx(EXIT_FAILURE, "%s", call->status.error_message().c_str());
        std::cout << std::chrono::duration<double>(Clock::now() - call->start).count() << '\n';
    }
}

int main(int argc, char **argv)
{
    if (argc == 3)
        serve(read_message<PlanResponse>(argv[2]));
    else if (argc == 6)
        ask(read_message<PlanRequest>(argv[2]), argv[3], std::stoi(argv[4]), std::stoi(argv[5]));
    else
        errx(EXIT_FAILURE, "expected serve or ask, with their arguments");
}

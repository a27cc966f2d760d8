# A project of its own, so that only the benchmark needs a C++ compiler and gRPC's C++ library.
cmake_minimum_required(VERSION 3.20)
project(stock_grpc LANGUAGES CXX)

find_package(PkgConfig REQUIRED)
find_package(Protobuf REQUIRED)
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET grpc++)
find_program(GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

get_filename_component(proto ../../../../proto ABSOLUTE)
file(GLOB schemas CONFIGURE_DEPENDS ${proto}/meshplan/v1/*.proto)
string(REPLACE ${proto} ${PROJECT_BINARY_DIR} generated "${schemas}")
list(TRANSFORM generated REPLACE "proto$" "pb.cc")
list(APPEND generated ${PROJECT_BINARY_DIR}/meshplan/v1/service.grpc.pb.cc)
add_custom_command(OUTPUT ${generated} DEPENDS ${schemas}
                   COMMAND protobuf::protoc -I${proto} --cpp_out=. --grpc_out=.
                           --plugin=protoc-gen-grpc=${GRPC_PLUGIN} ${schemas})

add_executable(stock_grpc stock_grpc.cc ${generated})
target_include_directories(stock_grpc PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(stock_grpc PRIVATE PkgConfig::GRPC protobuf::libprotobuf)

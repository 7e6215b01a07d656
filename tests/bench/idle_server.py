"""The baseline: a grpcio server with default options, which answers every call with nothing."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc

from cloudprovider.rpc.generated.externalgrpc_pb2 import DESCRIPTOR

service = DESCRIPTOR.services_by_name["CloudProvider"]
nothing = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")
server = grpc.server(ThreadPoolExecutor(16))
server.add_registered_method_handlers(service.full_name, {m.name: nothing for m in service.methods})
server.add_insecure_port(sys.argv[1])
server.start()
server.wait_for_termination()

# The protocol and all that surrounds it, which dapple-fabric shares.
add_library(dapple-net-protocol OBJECT alarm.cpp device.cpp engine.cpp greeting.cpp handshake.cpp interface.cpp pieces.cpp
  link.cpp listener.cpp memory.cpp outbox.cpp probe.cpp receives.cpp requester.cpp responder.cpp session.cpp
  socket_set.cpp source.cpp tcp.cpp)
target_compile_options(dapple-net-protocol PRIVATE -fno-plt -fno-semantic-interposition -fno-tree-slp-vectorize)
target_link_libraries(dapple-net-protocol PUBLIC dapple)

add_library(dapple-net MODULE module.cpp stream.cpp)
dapple_private_library(dapple-net)
target_link_libraries(dapple-net PRIVATE dapple-net-protocol)

# A message crosses a dozen small files. If the core is optimised as a whole, so are they.
get_target_property(whole_program dapple INTERPROCEDURAL_OPTIMIZATION)
set_target_properties(dapple-net-protocol dapple-net PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${whole_program})

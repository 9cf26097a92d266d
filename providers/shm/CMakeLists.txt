target_sources(dapple PRIVATE
  adapter.cpp adapter_mapping.cpp bell.cpp half.cpp handshake.cpp inbound.cpp inbound_rdma.cpp link.cpp listener.cpp
  mappable.cpp mapping.cpp outbound.cpp outbound_help.cpp outbound_routes.cpp outbound_short_cuts.cpp peer.cpp
  peer_blocks.cpp published_keys.cpp remote_memory.cpp revocation.cpp source.cpp source_attendance.cpp turns.cpp
  wide_ring.cpp)

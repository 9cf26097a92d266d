# Each folder includes only those above it here. test/scripts/check-includes checks that.
target_sources(dapple-base PRIVATE
  transport/diagnosis.cpp transport/keys.cpp transport/probe.cpp transport/work_queue.cpp)
target_sources(dapple PRIVATE
  objects/agent_thread.cpp objects/control.cpp objects/counters.cpp objects/handle.cpp objects/ia.cpp
  objects/record.cpp
  events/cno.cpp events/datagram_event.cpp events/evd.cpp events/evd_dequeue.cpp events/evd_waiter.cpp
  events/names.cpp events/sleep.cpp
  memory/lmr.cpp memory/pz.cpp memory/rmr.cpp
  queues/queue.cpp queues/srq.cpp
  connections/connection_log.cpp connections/cr.cpp connections/ep.cpp connections/ep_attributes.cpp connections/ep_bind.cpp
  connections/ep_connection.cpp connections/ep_datagrams.cpp connections/ep_post.cpp connections/ep_record.cpp
  connections/service_point.cpp
  adapter/adapter.cpp adapter/async_events.cpp adapter/counter_queries.cpp adapter/extension.cpp
  adapter/ia_attributes.cpp adapter/provider.cpp)

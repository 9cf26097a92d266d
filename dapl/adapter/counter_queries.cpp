#include "dapl/adapter/counter_queries.h"

#include <cinttypes>
#include <cstdio>
#include <vector>

#include "dapl/connections/ep.h"
#include "dapl/objects/control.h"

namespace dapple {
namespace {

// A public counter is the sum of at most two of ours.
struct Parts {
  uint64_t* first = nullptr;
  uint64_t* second = nullptr;
};
using Layout = std::vector<Parts>;

Layout layout_of(Ia& ia) {
  Layout layout;
  for (uint64_t& value : ia.counters().values) layout.push_back({&value});
  return layout;
}

Layout layout_of(Evd& evd) {
  EvdCounters& kept = evd.counters();
  Layout layout(DCNT_EVD_ALL_COUNTERS);
  layout[DCNT_EVD_WAIT] = {&kept.waits};
  layout[DCNT_EVD_WAIT_BLOCKED] = {&kept.blocked_waits};
  layout[DCNT_EVD_WAIT_NOTIFY] = {&kept.notifications};
  layout[DCNT_EVD_DEQUEUE] = {&kept.dequeued, &kept.empty_dequeues};
  layout[DCNT_EVD_DEQUEUE_FOUND] = {&kept.dequeued};
  layout[DCNT_EVD_DEQUEUE_NOT_FOUND] = {&kept.empty_dequeues};
  return layout;
}

Layout layout_of(Ep& ep) {
  Layout layout(DCNT_EP_ALL_COUNTERS);
  const auto traffic = [&](Side side, Op op) { return &ep.queue(side).counters()[static_cast<size_t>(op)]; };
  // Each of these is followed by its count of bytes.
  const auto with_bytes = [&](size_t counter, Traffic* first, Traffic* second = nullptr) {
    layout[counter] = {&first->operations, second != nullptr ? &second->operations : nullptr};
    layout[counter + 1] = {&first->bytes, second != nullptr ? &second->bytes : nullptr};
  };
  layout[DCNT_EP_CONNECT] = {&ep.connects};
  layout[DCNT_EP_DISCONNECT] = {&ep.disconnects};
  with_bytes(DCNT_EP_POST_SEND, traffic(request_side, Op::send), traffic(request_side, Op::send_invalidate));
  with_bytes(DCNT_EP_POST_SEND_UD, traffic(request_side, Op::datagram));
  with_bytes(DCNT_EP_POST_RECV, traffic(receive_side, Op::receive));
  with_bytes(DCNT_EP_POST_WRITE, traffic(request_side, Op::write));
  with_bytes(DCNT_EP_POST_WRITE_IMM, traffic(request_side, Op::write_immediate));
  with_bytes(DCNT_EP_POST_READ, traffic(request_side, Op::read));
  layout[DCNT_EP_POST_CMP_SWAP] = {&traffic(request_side, Op::compare_swap)->operations};
  layout[DCNT_EP_POST_FETCH_ADD] = {&traffic(request_side, Op::fetch_add)->operations};
  with_bytes(DCNT_EP_RECV, traffic(receive_side, Op::send), traffic(receive_side, Op::send_invalidate));
  with_bytes(DCNT_EP_RECV_UD, traffic(receive_side, Op::datagram));
  with_bytes(DCNT_EP_RECV_RDMA_IMM, traffic(receive_side, Op::write_immediate));
  return layout;
}

template <class Visitor>
DAT_RETURN read(const Layout& layout, int id, bool reset, Visitor visit) {
  const auto chosen = static_cast<size_t>(id);
  if (id < 0 || chosen > layout.size()) return invalid_argument(3);
  const size_t first = chosen == layout.size() ? 0 : chosen;
  const size_t end = chosen == layout.size() ? layout.size() : chosen + 1;
  const auto value = [](const uint64_t* part) { return part != nullptr ? *part : 0; };
  for (size_t counter = first; counter < end; ++counter) {
    visit(counter, value(layout[counter].first) + value(layout[counter].second));
  }
  for (size_t counter = first; reset && counter < end; ++counter) {
    for (uint64_t* part : {layout[counter].first, layout[counter].second}) {
      if (part != nullptr) *part = 0;
    }
  }
  return DAT_SUCCESS;
}

template <class Visitor>
DAT_RETURN read(DAT_HANDLE handle, bool has_output, int id, bool reset, Visitor visit) {
  const ControlScope scope{handle};
  Object* object = scope.object();
  const DAT_HANDLE_TYPE type = object != nullptr ? object->handle_type() : DAT_HANDLE_TYPE_EXTENSION_BASE;
  if (type != Ia::type && type != Evd::type && type != Ep::type) return invalid_handle(DAT_INVALID_HANDLE1);
  if (!has_output) return invalid_argument(4);
  return guarded([&] {
    if (type == Ia::type) return read(layout_of(object->ia()), id, reset, visit);
    if (type == Evd::type) {
      auto& evd = static_cast<Evd&>(*object);
      const std::lock_guard guard{evd.lock()};
      return read(layout_of(evd), id, reset, visit);
    }
    auto& ep = static_cast<Ep&>(*object);
    const EvdLocks locks = ep.lock_evds();
    return read(layout_of(ep), id, reset, visit);
  });
}

}  // namespace

DAT_RETURN query_counters(DAT_HANDLE handle, int id, uint64_t* values, bool reset) {
  return read(handle, values != nullptr, id, reset,
              [&](size_t counter, uint64_t value) { values[counter] = value; });
}

DAT_RETURN print_counters(DAT_HANDLE handle, int id, bool reset) {
  return read(handle, true, id, reset, [&](size_t counter, uint64_t value) {
    if (value != 0 || counter == static_cast<size_t>(id)) {
      std::printf("%p: counter %zu = %" PRIu64 "\n", handle, counter, value);
    }
  });
}

DAT_RETURN run_counters(DAT_IA_HANDLE handle, int group, bool running) {
  return control<Ia>(handle, [&](Ia& ia) -> DAT_RETURN {
    if (group < DCNT_IA_CM || group > DCNT_IA_DIAG) return invalid_argument(3);
    ia.counters().set_running(static_cast<DAT_IA_COUNTER_TYPE>(group), running);
    return DAT_SUCCESS;
  });
}

}  // namespace dapple

#include "dtest/dapltest/link.h"

#include <algorithm>
#include <cinttypes>

#include "dtest/common/channel.h"
#include "dtest/common/pattern.h"

namespace dapple::tool::dapltest {
namespace {

constexpr DAT_TIMEOUT connect_timeout = 60'000'000;

size_t aligned(size_t size) {
  constexpr size_t alignment = DAT_OPTIMAL_ALIGNMENT;
  return (size + alignment - 1) / alignment * alignment;
}

}  // namespace

void Server::connect(Endpoint& endpoint, DAT_CONN_QUAL port, std::span<const std::byte> private_data) const {
  const DAT_EVENT event = endpoint.try_connect(&address, port, connect_timeout, private_data, qos);
  if (event.event_number == DAT_CONNECTION_EVENT_ESTABLISHED) return;
  throw Error{format("cannot connect to %s port %" PRIu64 ": %s%s", address_text(&address).c_str(),
                     static_cast<uint64_t>(port), tool::name_of(event.event_number).c_str(),
                     advice_on(event.event_number))};
}

Doorway::Doorway(const Adapter& adapter, DAT_CONN_QUAL port, const Endpoint& endpoint, bool reserved)
    : requests_{adapter.create_evd(1, DAT_EVD_CR_FLAG)} {
  if (reserved) {
    check(dat_rsp_create(adapter.ia.get(), port, endpoint.handle(), requests_.get(), reserved_point_.out()),
          "dat_rsp_create");
  } else {
    public_point_ = adapter.listen(port, requests_.get());
  }
}

void Doorway::admit(Endpoint& endpoint, std::span<const std::byte> private_data) {
  const DAT_EVENT event = expect_event(requests_.get(), DAT_CONNECTION_REQUEST_EVENT, connect_timeout);
  DAT_CR_HANDLE request = event.event_data.cr_arrival_event_data.cr_handle;
  const std::vector<std::byte> got = private_data_of(request, private_data.size());
  endpoint.accept(request, {}, static_cast<bool>(reserved_point_));
  public_point_.reset();
  reserved_point_.reset();
  compare("the private data", got, private_data);
}

DAT_EP_ATTR attributes_for(const Adapter& adapter, std::span<const Operation> operations, int receives,
                           int requests) {
  const uint32_t segments = std::ranges::max(operations, {}, &Operation::segments).segments;
  const DAT_COUNT limit = adapter.attributes.max_iov_segments_per_dto;
  if (segments > static_cast<uint32_t>(limit)) {
    throw Error{format("the adapter takes %d segments in an operation, not %u", limit, segments)};
  }
  DAT_EP_ATTR attributes = adapter.ep_attributes(receives, requests);
  attributes.max_recv_iov = attributes.max_request_iov = static_cast<DAT_COUNT>(segments);
  attributes.max_rdma_read_iov = attributes.max_rdma_write_iov = static_cast<DAT_COUNT>(segments);
  return attributes;
}

Payload::Payload(const Adapter& adapter, const Operation& operation, bool rdma_target)
    : size_{operation.segment_size},
      stride_{rdma_target ? size_ : aligned(size_ + 1)},
      buffer_{adapter, stride_ * operation.segments} {
  for (size_t i = 0; i < operation.segments; ++i) segments_.push_back(buffer_.local(i * stride_, size_));
}

RemoteMemory Payload::remote() const {
  const DAT_RMR_TRIPLET whole = buffer_.remote();
  return {whole.rmr_context, whole.virtual_address};
}

void Payload::store(std::span<const std::byte> bytes) const {
  for (size_t i = 0; i < segments_.size(); ++i) {
    std::ranges::copy(bytes.subspan(i * size_, size_), buffer_.bytes(i * stride_, size_).begin());
  }
}

void Payload::compare_with(const std::string& what, std::span<const std::byte> bytes) const {
  for (size_t i = 0; i < segments_.size(); ++i) {
    compare(format("%s, segment %zu", what.c_str(), i), buffer_.bytes(i * stride_, size_),
            bytes.subspan(i * size_, size_));
  }
}

}  // namespace dapple::tool::dapltest

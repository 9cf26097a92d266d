// What -d prints.
#include <cstdio>

#include "dtest/common/channel.h"
#include "dtest/dapltest/tests.h"

namespace dapple::tool::dapltest {
namespace {

void print_operation(const Operation& operation) {
  std::printf("  %s %s %u %u%s\n", operation.by_server ? "server" : "client", name_of(operation.transfer),
              operation.segment_size, operation.segments, operation.reap_late ? " -f" : "");
}

}  // namespace

void print_adapter(const Adapter& adapter) {
  const DAT_IA_ATTR& limits = adapter.attributes;
  std::printf("Adapter %s by %s at %s, provider %s %u.%u\n", limits.adapter_name, limits.vendor_name,
              address_text(limits.ia_address_ptr).c_str(), adapter.provider.provider_name,
              adapter.provider.provider_version_major, adapter.provider.provider_version_minor);
  std::printf("  %d endpoints, each with %d operations of %d segments and %d RDMA reads\n", limits.max_eps,
              limits.max_dto_per_ep, limits.max_iov_segments_per_dto, limits.max_rdma_read_per_ep_out);
}

void print_request(const Request& request) {
  if (const auto* transaction = std::get_if<Transaction>(&request)) {
    std::printf("Transaction test: -i %u -t %u -w %u%s%s%s\n", transaction->iterations, transaction->threads,
                transaction->endpoints_per_thread, transaction->validate ? " -V" : "",
                transaction->poll ? " -P" : "", transaction->reserved_points ? " -r" : "");
    for (const Operation& operation : transaction->operations) print_operation(operation);
  } else if (const auto* performance = std::get_if<Performance>(&request)) {
    std::printf("Performance test: -i %u -p %u -m %c\n", performance->iterations, performance->pipeline,
                performance->poll ? 'p' : 'b');
    print_operation(performance->operation);
  } else {
    std::puts("Quit");
  }
}

}  // namespace dapple::tool::dapltest

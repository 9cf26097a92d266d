#include "dtest/datinfo/transfer.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "dtest/common/both_sides.h"
#include "dtest/common/dat.h"

namespace dapple::datinfo {
namespace {

using namespace tool;

constexpr DAT_TIMEOUT patience = 10'000'000;

// Each side has one part of its memory for each operation.
enum Part : size_t { sent, written, read, part_count };

struct Invitation {
  sockaddr_in6 address;
  DAT_CONN_QUAL qualifier;
  DAT_RMR_TRIPLET written;
  DAT_RMR_TRIPLET read;
};

std::byte pattern(Part part, size_t offset) { return static_cast<std::byte>((offset + part * 80) % 251 + 1); }

struct End {
  explicit End(const std::string& name) : adapter{name} {}

  [[nodiscard]] DAT_LMR_TRIPLET local(Part part) const {
    return region.local(part * transfer_size, transfer_size);
  }
  [[nodiscard]] DAT_RMR_TRIPLET remote(Part part) const {
    return region.remote(part * transfer_size, transfer_size);
  }

  void fill(Part part) {
    for (size_t i = 0; i < transfer_size; ++i) memory[part * transfer_size + i] = pattern(part, i);
  }

  void compare(Part part, const char* operation) const {
    for (size_t i = 0; i < transfer_size; ++i) {
      if (memory[part * transfer_size + i] != pattern(part, i)) {
        throw Error{format("%s delivered wrong data at byte %zu", operation, i)};
      }
    }
  }

  void complete() const { expect_event(transfers.get(), DAT_DTO_COMPLETION_EVENT, patience); }

  std::vector<std::byte> memory = std::vector<std::byte>(part_count * transfer_size);
  Adapter adapter;
  Region region{adapter, memory};
  Evd transfers = adapter.create_evd(8, DAT_EVD_DTO_FLAG);
  Evd connection = adapter.create_evd(8, DAT_EVD_CONNECTION_FLAG);
  Ep ep = adapter.create_ep(transfers.get(), transfers.get(), connection.get());
};

void serve(const std::string& name, const Channel& channel) {
  End end{name};
  end.fill(read);
  DAT_LMR_TRIPLET inbox = end.local(sent);
  check(dat_ep_post_recv(end.ep.get(), 1, &inbox, cookie(0), DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_recv");

  Invitation invitation{end.adapter.address(), 0, end.remote(written), end.remote(read)};
  const Evd requests = end.adapter.create_evd(8, DAT_EVD_CR_FLAG);
  const Psp listener = end.adapter.listen_anywhere(invitation.qualifier, requests.get());
  channel.send(invitation);
  accept_next(requests.get(), end.ep.get(), patience);
  expect_event(end.connection.get(), DAT_CONNECTION_EVENT_ESTABLISHED, patience);

  end.complete();  // The send came last, so the write has landed too.
  end.compare(sent, "a send");
  end.compare(written, "an RDMA write");
  channel.barrier();
  expect_event(end.connection.get(), DAT_CONNECTION_EVENT_DISCONNECTED, patience);
}

void visit(const std::string& name, const Channel& channel) {
  End end{name};
  end.fill(sent);
  end.fill(written);
  const auto invitation = channel.receive<Invitation>();
  DAT_EP_HANDLE ep = end.ep.get();
  start_connect(ep, &invitation.address, invitation.qualifier, patience);
  expect_event(end.connection.get(), DAT_CONNECTION_EVENT_ESTABLISHED, 2 * patience);

  DAT_LMR_TRIPLET segment = end.local(read);
  check(dat_ep_post_rdma_read(ep, 1, &segment, cookie(0), &invitation.read, DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_rdma_read");
  end.complete();
  end.compare(read, "an RDMA read");
  segment = end.local(written);
  check(dat_ep_post_rdma_write(ep, 1, &segment, cookie(0), &invitation.written, DAT_COMPLETION_DEFAULT_FLAG),
        "dat_ep_post_rdma_write");
  end.complete();
  segment = end.local(sent);
  check(dat_ep_post_send(ep, 1, &segment, cookie(0), DAT_COMPLETION_DEFAULT_FLAG), "dat_ep_post_send");
  end.complete();

  channel.barrier();
  check(dat_ep_disconnect(ep, DAT_CLOSE_GRACEFUL_FLAG), "dat_ep_disconnect");
  expect_event(end.connection.get(), DAT_CONNECTION_EVENT_DISCONNECTED, patience);
}

}  // namespace

Transfer try_transfer(const std::string& adapter) {
  // This is a DAT 2.0 program, and DAPPLE_IA lets it open a u1.2 line too.
  setenv("DAPPLE_IA", adapter.c_str(), 1);
  Transfer result{adapter, {}};
  const auto server = [&](const Channel& channel) {
    serve(adapter, channel);
    return 0;
  };
  const auto client = [&](const Channel& channel) {
    try {
      visit(adapter, channel);
    } catch (const Error& error) {
      result.error = error.what();
    }
    return result.error.empty() ? 0 : 1;
  };
  if (run_both_sides("datinfo", server, client) != 0 && result.error.empty())
    result.error = "the listening side failed";
  return result;
}

}  // namespace dapple::datinfo

// DAT objects with owners, and the few steps that every tool takes with them. Failures throw Error.
#pragma once

#include <dat2/udat.h>
#include <netinet/in.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "dtest/common/error.h"
#include "dtest/common/owned.h"

namespace dapple::tool {

inline constexpr const char* default_adapter = "dapple";

inline DAT_RETURN close_abruptly(DAT_IA_HANDLE ia) { return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG); }

using Ia = Owned<DAT_IA_HANDLE, close_abruptly>;
using Pz = Owned<DAT_PZ_HANDLE, dat_pz_free>;
using Cno = Owned<DAT_CNO_HANDLE, dat_cno_free>;
using Evd = Owned<DAT_EVD_HANDLE, dat_evd_free>;
using Ep = Owned<DAT_EP_HANDLE, dat_ep_free>;
using Lmr = Owned<DAT_LMR_HANDLE, dat_lmr_free>;
using Rmr = Owned<DAT_RMR_HANDLE, dat_rmr_free>;
using Psp = Owned<DAT_PSP_HANDLE, dat_psp_free>;
using Rsp = Owned<DAT_RSP_HANDLE, dat_rsp_free>;
using Srq = Owned<DAT_SRQ_HANDLE, dat_srq_free>;

// What to add to a message about a failed connection, if anything.
const char* advice_on(DAT_EVENT_NUMBER outcome);

// Explains what this thread's latest dat_ia_open returned.
std::string why_not_opened(DAT_RETURN code);

// An open adapter with one protection zone. Declare it before whatever is made from it.
struct Adapter {
  explicit Adapter(const std::string& name);

  // `flags` is a union of DAT_EVD_FLAGS.
  [[nodiscard]] Evd create_evd(int length, unsigned flags, DAT_CNO_HANDLE cno = DAT_HANDLE_NULL) const;
  [[nodiscard]] Ep create_ep(DAT_EVD_HANDLE receives, DAT_EVD_HANDLE requests, DAT_EVD_HANDLE connection,
                             const DAT_EP_ATTR* wanted = nullptr) const;
  [[nodiscard]] Psp listen(DAT_CONN_QUAL qualifier, DAT_EVD_HANDLE requests) const;
  [[nodiscard]] Psp listen_anywhere(DAT_CONN_QUAL& qualifier, DAT_EVD_HANDLE requests) const;

  // Attributes for a reliable connection with those queue depths and one segment for each operation.
  [[nodiscard]] DAT_EP_ATTR ep_attributes(int receives, int requests) const;

  // Large enough for any provider's address.
  [[nodiscard]] sockaddr_in6 address() const;

  // Closes gracefully, which fails if any object that was made from it could not be freed.
  void close();

  DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
  Ia ia;
  Pz pz;
  DAT_IA_ATTR attributes{};
  DAT_PROVIDER_ATTR provider{};
};

// A registration of memory that someone else owns.
struct Region {
  Region() = default;
  Region(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, std::span<std::byte> memory,
         DAT_MEM_PRIV_FLAGS rights = DAT_MEM_PRIV_ALL_FLAG);
  Region(const Adapter& adapter, std::span<std::byte> memory)
      : Region{adapter.ia.get(), adapter.pz.get(), memory} {}

  [[nodiscard]] DAT_LMR_TRIPLET local(size_t offset, size_t length) const {
    return {reinterpret_cast<uintptr_t>(bytes.data() + offset), static_cast<DAT_SEG_LENGTH>(length),
            lmr_context};
  }
  [[nodiscard]] DAT_RMR_TRIPLET remote(size_t offset, size_t length) const {
    return {reinterpret_cast<uintptr_t>(bytes.data() + offset), static_cast<DAT_SEG_LENGTH>(length),
            rmr_context};
  }

  std::span<std::byte> bytes;
  Lmr lmr;
  DAT_LMR_CONTEXT lmr_context = 0;
  DAT_RMR_CONTEXT rmr_context = 0;
};

inline DAT_DTO_COOKIE cookie(uint64_t value) {
  DAT_DTO_COOKIE result;
  result.as_64 = value;
  return result;
}

inline constexpr DAT_TIMEOUT default_timeout = 30'000'000;

// Waits for the next event, through signals.
DAT_EVENT next_event(DAT_EVD_HANDLE evd, DAT_TIMEOUT timeout = default_timeout);

// Throws unless the event is the expected one and, if it is a data transfer's completion, a success.
void check_event(const DAT_EVENT& event, DAT_EVENT_NUMBER expected);
DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER expected, DAT_TIMEOUT timeout = default_timeout);

// These two only start the connection; its ESTABLISHED event follows.
void start_connect(DAT_EP_HANDLE ep, const void* address, DAT_CONN_QUAL qualifier,
                   DAT_TIMEOUT timeout = default_timeout, std::span<const std::byte> private_data = {},
                   DAT_QOS qos = DAT_QOS_BEST_EFFORT);
void accept_next(DAT_EVD_HANDLE requests, DAT_EP_HANDLE ep, DAT_TIMEOUT timeout = default_timeout);

}  // namespace dapple::tool

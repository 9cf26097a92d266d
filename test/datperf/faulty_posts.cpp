// Linked into a copy of datperf, to make one of each process's posts go wrong as a broken provider might.
// FAULTY_POST counts the posts that carry data, from 1. FAULT is one of:
//   shifted  it carries other bytes of the buffer, but the right last one
//   flipped  its first byte is wrong
//   stale    its last byte is that of the message before
//   short    it lacks its last byte
#include <dat2/udat.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

namespace {

std::string_view next_fault(DAT_COUNT segments) {
  static long posts = 0;
  const char* fault = std::getenv("FAULT");
  const char* faulty_post = std::getenv("FAULTY_POST");
  return fault && faulty_post && segments == 1 && ++posts == std::strtol(faulty_post, nullptr, 10) ? fault
                                                                                                   : "";
}

void spoil(DAT_COUNT segments, DAT_LMR_TRIPLET* source) {
  const std::string_view fault = next_fault(segments);
  if (fault.empty()) return;
  auto* first = reinterpret_cast<unsigned char*>(source->virtual_address);
  unsigned char* last = first + source->segment_length - 1;
  if (fault == "shifted") std::rotate(first, first + 1, last);
  if (fault == "flipped") *first ^= 0xffU;
  if (fault == "stale") --*last;
  if (fault == "short") --source->segment_length;
}

}  // namespace

// The linker chooses these names.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

decltype(dat_ep_post_send) __real_dat_ep_post_send;
decltype(dat_ep_post_rdma_write) __real_dat_ep_post_rdma_write;
decltype(dat_ep_post_rdma_read) __real_dat_ep_post_rdma_read;

DAT_RETURN __wrap_dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT segments, DAT_LMR_TRIPLET* local,
                                   DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  spoil(segments, local);
  return __real_dat_ep_post_send(ep, segments, local, cookie, flags);
}

DAT_RETURN __wrap_dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT segments, DAT_LMR_TRIPLET* local,
                                         DAT_DTO_COOKIE cookie, DAT_RMR_TRIPLET* remote,
                                         DAT_COMPLETION_FLAGS flags) {
  spoil(segments, local);
  return __real_dat_ep_post_rdma_write(ep, segments, local, cookie, remote, flags);
}

// A read's source is out of reach, so it can only be shifted, last byte and all.
DAT_RETURN __wrap_dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT segments, DAT_LMR_TRIPLET* local,
                                        DAT_DTO_COOKIE cookie, DAT_RMR_TRIPLET* remote,
                                        DAT_COMPLETION_FLAGS flags) {
  if (next_fault(segments) == "shifted") ++remote->virtual_address;
  return __real_dat_ep_post_rdma_read(ep, segments, local, cookie, remote, flags);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

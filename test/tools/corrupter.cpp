// Preloaded into a tool, this spoils its transfers while every completion still reports success.
//
//   CORRUPT="send|write LENGTH OFFSET"  sets that byte of each such transfer of LENGTH bytes to 0x7e
//   CORRUPT="read LENGTH"               writes in place of each such read, so that nothing arrives
#include <dat2/udat.h>
#include <dlfcn.h>

#include <cstdlib>
#include <optional>
#include <span>
#include <string_view>

namespace {

using Segments = std::span<const DAT_LMR_TRIPLET>;

// The offset to spoil, if the transfer is a chosen one.
std::optional<size_t> chosen(std::string_view kind, Segments segments) {
  const char* wanted = std::getenv("CORRUPT");
  if (!wanted || !std::string_view{wanted}.starts_with(kind)) return std::nullopt;
  char* rest = nullptr;
  const size_t wanted_length = std::strtoul(wanted + kind.size(), &rest, 10);
  size_t length = 0;
  for (const DAT_LMR_TRIPLET& segment : segments) length += segment.segment_length;
  if (length != wanted_length) return std::nullopt;
  return std::strtoul(rest, nullptr, 10);
}

void spoil(std::string_view kind, Segments segments) {
  std::optional<size_t> offset = chosen(kind, segments);
  if (!offset) return;
  for (const DAT_LMR_TRIPLET& segment : segments) {
    if (*offset < segment.segment_length) {
      reinterpret_cast<char*>(segment.virtual_address)[*offset] = 0x7e;
      return;
    }
    *offset -= segment.segment_length;
  }
}

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
DAT_RETURN dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                            DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags) {
  spoil("send", {segments, segments + count});
  return real<decltype(dat_ep_post_send)>("dat_ep_post_send")(ep, count, segments, cookie, flags);
}

DAT_RETURN dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                  DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                  DAT_COMPLETION_FLAGS flags) {
  spoil("write", {segments, segments + count});
  return real<decltype(dat_ep_post_rdma_write)>("dat_ep_post_rdma_write")(ep, count, segments, cookie, remote,
                                                                          flags);
}

DAT_RETURN dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET* segments,
                                 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET* remote,
                                 DAT_COMPLETION_FLAGS flags) {
  const char* name =
      chosen("read", {segments, segments + count}) ? "dat_ep_post_rdma_write" : "dat_ep_post_rdma_read";
  return real<decltype(dat_ep_post_rdma_read)>(name)(ep, count, segments, cookie, remote, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// Sources: providers/ is in rdma-core 44 (part ids as of 64); hw/ and sw/ are in drivers/infiniband of
// Linux 6.1.
#include "providers/verbs/hca.h"

#include <algorithm>
#include <array>

namespace dapple::verbs {
namespace {

constexpr std::array table{
    // providers/mthca: mthca_create_qp (inline); resize_cq, and no alloc_mw, among its operations.
    // hw/mthca: mthca_modify_srq refuses a new size; mthca_eq.c raises the limit event; mthca_query_device
    // (atomics). The MTU is OpenSM's limit for this chip, in sa_path_rec_apply_tavor_mtu_limit.
    Family{.hca = {.name = "tavor",
                   .inline_limit = 1024,
                   .mtu_cap = IBV_MTU_1024,
                   .resizes_cq = true,
                   .srq_limit = true,
                   .atomics = true},
           .quirks = {}},
    // The same drivers.
    Family{
        .hca =
            {.name = "arbel", .inline_limit = 1024, .resizes_cq = true, .srq_limit = true, .atomics = true},
        .quirks = {}},
    // providers/mlx4: create_qp_ex (inline; no ibv_wr_* calls); resize_cq, alloc_mw; create_cq_ex can drop
    // the CQ's lock. hw/mlx4: srq.c (limit event, no resizing); mlx4_ib_query_device (atomics).
    Family{.hca = {.name = "hermon",
                   .inline_limit = 1024,
                   .resizes_cq = true,
                   .srq_limit = true,
                   .windows = true,
                   .atomics = true,
                   .polling = Calls::extended},
           .quirks = {}},
    // providers/mlx5: resize_cq, alloc_mw, the ibv_wr_* calls, and a CQ without a lock. Its inline size is
    // bounded only by the firmware's largest work request (mlx5_calc_sq_size), so the device is asked.
    // hw/mlx5: srq.c (limit event, no resizing); get_atomic_caps.
    // Quirks: the reported segments leave out the 192 bytes that every request of 512 keeps for a bind
    // (mlx5_calc_send_wqe); set_bind_wr.
    Family{.hca = {.name = "mlx5",
                   .inline_limit = UINT32_MAX,
                   .resizes_cq = true,
                   .srq_limit = true,
                   .windows = true,
                   .atomics = true,
                   .posting = Calls::extended,
                   .polling = Calls::extended},
           .quirks = {.most_segments = 20, .longest_window = 1U << 31}},
    // providers/bnxt_re: BNXT_RE_MAX_INLINE_SIZE; neither resize_cq nor alloc_mw, although the kernel
    // advertises windows. hw/bnxt_re: bnxt_re_modify_srq (limit only); bnxt_re_query_device (atomics).
    // bnxt_re_post_send refuses a marker after an error, and bnxt_re_poll_flush_wcs flushes from the oldest
    // request that has not been reported.
    Family{
        .hca =
            {.name = "bnxt_re", .inline_limit = 96, .srq_limit = true, .atomics = true, .signals_all = true},
        .quirks = {}},
    // providers/irdma: resize_cq and alloc_mw, but no shared queues, among its operations. hw/irdma:
    // IRDMA_MAX_INLINE_DATA_SIZE, where the first generation has less; no atomics.
    // Quirk: irdma_uk_rdma_read, _write and irdma_uk_post_receive copy the first segment even if there is
    // none.
    Family{.hca = {.name = "irdma", .inline_limit = 101, .resizes_cq = true, .windows = true},
           .quirks = {.needs_a_segment = true}},
    // sw/rdmavt: rvt_create_qp (no inline data), rvt_resize_cq, rvt_get_rwqe (limit event). hw/hfi1 and
    // hw/qib advertise SRQ resizing and atomics. providers/hfi1verbs and ipathverbs have no alloc_mw, and
    // post with ibv_cmd_post_send.
    Family{
        .hca =
            {.name = "rdmavt", .resizes_cq = true, .resizes_srq = true, .srq_limit = true, .atomics = true},
        .quirks = {.posts_by_system_call = true}},
    // sw/rxe: rxe_param.h (inline, SRQ resizing, windows), rxe_resize_cq, get_srq_wqe (limit event).
    // Quirks: post_send_db and cq_next_poll in providers/rxe; check_rkey, send_data_in, copy_data and
    // do_complete (which passes on the kernel's own flag) in sw/rxe, where nothing raises
    // IB_EVENT_QP_LAST_WQE_REACHED. RXE_PORT_MAX_MSG_SZ was 8 MiB, which nothing enforced, and is now 2 GiB.
    Family{.hca = {.name = "rxe",
                   .inline_limit = 512,
                   .resizes_cq = true,
                   .resizes_srq = true,
                   .srq_limit = true,
                   .windows = true,
                   .atomics = true,
                   .posting = Calls::extended},
           .quirks = {.posts_by_system_call = true,
                      .no_last_wqe_event = true,
                      .unchecked_window_bounds = true,
                      .next_poll_ends_batch = true,
                      .vague_local_errors = true,
                      .srq_uses_qp_domain = true,
                      .true_message_size = 1U << 31,
                      .invalidation_flag = 1U << 2}},
    // sw/siw: SIW_MAX_INLINE; siw_modify_srq (limit only). Quirks: siw_db and push_recv_wqe in providers/siw;
    // siw_reg_user_mr, siw_activate_tx_from_sq, siw_qp_sq_process, siw_rqe_complete,
    // siw_qp_nextstate_from_rts and
    // siw_post_send.
    Family{.hca = {.name = "siw", .inline_limit = 80, .srq_limit = true},
           .quirks = {.posts_by_system_call = true,
                      .vague_local_errors = true,
                      .needs_a_segment = true,
                      .ignores_device_address = true,
                      .requests_pass_reads = true,
                      .ignores_solicitation = true,
                      .flushes_at_once = true,
                      .mistakes_one_mapping = true}},
    // Tries whatever the device advertises, with the calls that every driver has.
    Family{.hca = {.name = "generic",
                   .inline_limit = UINT32_MAX,
                   .resizes_cq = true,
                   .resizes_srq = true,
                   .windows = true,
                   .atomics = true},
           .quirks = {.posts_by_system_call = true}},
};

// A device reports its maker's OUI or PCI vendor id, depending on the driver.
enum class Vendor { mellanox, broadcom, intel, intel_ethernet, soft_roce, soft_iwarp };

struct VendorId {
  uint32_t id;
  Vendor vendor;
};

constexpr std::array vendor_ids{
    // Mellanox, and Topspin, SilverStorm and Voltaire, which sold its chips (OpenSM's OSM_VENDOR_ID_*).
    VendorId{0x0002c9, Vendor::mellanox},       VendorId{0x0005ad, Vendor::mellanox},
    VendorId{0x00066a, Vendor::mellanox},       VendorId{0x0008f1, Vendor::mellanox},
    VendorId{0x0015b3, Vendor::mellanox},       VendorId{0x0014e4, Vendor::broadcom},
    VendorId{0x001175, Vendor::intel},  // QIB_SRC_OUI in hw/qib; hw/hfi1 takes it from the GUID.
    VendorId{0x008086, Vendor::intel_ethernet}, VendorId{0xffffff, Vendor::soft_roce},  // RXE_VENDOR_ID
    VendorId{0x626d74, Vendor::soft_iwarp},                                             // SIW_VENDOR_ID
};

struct Parts {
  Vendor vendor;
  uint32_t first;
  uint32_t last;
  std::string_view family;
};

// From each provider's hca_table. The first match counts.
constexpr std::array parts{
    Parts{Vendor::mellanox, 0x5a44, 0x5a44, "tavor"},
    Parts{Vendor::mellanox, 0x6278, 0x6278, "tavor"},  // Arbel, with firmware that imitates Tavor.
    Parts{Vendor::mellanox, 0x6282, 0x6282, "arbel"},
    Parts{Vendor::mellanox, 0x5e8c, 0x5e8c, "arbel"},
    Parts{Vendor::mellanox, 0x6274, 0x6274, "arbel"},
    Parts{Vendor::mellanox, 0x6340, 0x676e, "hermon"},
    Parts{Vendor::mellanox, 0x1002, 0x1010, "hermon"},
    Parts{Vendor::mellanox, 0x1011, 0x1025, "mlx5"},
    Parts{Vendor::mellanox, 0xa2d2, 0xa2df, "mlx5"},
    Parts{Vendor::broadcom, 0x1605, 0x1809, "bnxt_re"},
    Parts{Vendor::broadcom, 0xd800, 0xd804, "bnxt_re"},
    Parts{Vendor::intel, 0x24f0, 0x24f1, "rdmavt"},
    Parts{Vendor::intel, 0x000d, 0x0010, "rdmavt"},
    Parts{Vendor::intel, 0x6220, 0x7322, "rdmavt"},
    Parts{Vendor::intel_ethernet, 0, UINT32_MAX, "irdma"},
    Parts{Vendor::soft_roce, 0, 0, "rxe"},
    Parts{Vendor::soft_iwarp, 0, UINT32_MAX, "siw"},  // It numbers its devices here.
};

}  // namespace

std::span<const Family> families() noexcept { return table; }

const Family& identify(uint32_t vendor_id, uint32_t part_id) noexcept {
  const auto* maker = std::ranges::find(vendor_ids, vendor_id, &VendorId::id);
  if (maker == vendor_ids.end()) return table.back();
  const auto* match = std::ranges::find_if(parts, [&](const Parts& range) {
    return range.vendor == maker->vendor && range.first <= part_id && part_id <= range.last;
  });
  if (match == parts.end()) return table.back();
  return *std::ranges::find(table, match->family, [](const Family& family) { return family.hca.name; });
}

}  // namespace dapple::verbs

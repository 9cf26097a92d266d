#include "providers/verbs/ucm_tuning.h"

#include <climits>

#include "base/settings.h"

namespace dapple::verbs::ucm {
namespace {

uint32_t count_setting(const char* variable, uint32_t usual, uint32_t lowest = 0,
                       uint32_t highest = INT_MAX) {
  return static_cast<uint32_t>(number_setting(variable, lowest, highest).value_or(usual));
}

bool is_large_job() {
  const uint64_t cores =
      uint64_t{count_setting("DAPL_NETWORK_NODES", 32)} * count_setting("DAPL_NETWORK_PPN", 32);
  return number_setting("DAPL_NETWORK_PROCESS_NUM", 0, INT_MAX).value_or(cores) >
         count_setting("DAPL_NETWORK_TRESHOLD", 1024);  // So spelt by stock.
}

}  // namespace

Tuning::Tuning()
    : large_job{is_large_job()},
      request_time{count_setting("DAPL_UCM_REP_TIME", large_job ? 16000 : 800, 1)},
      reply_time{count_setting("DAPL_UCM_RTU_TIME", large_job ? 16000 : 800, 1)},
      disconnect_time{count_setting("DAPL_UCM_DREP_TIME", large_job ? 400 : 200, 1)},
      sends{count_setting("DAPL_UCM_RETRY", 10)},
      disconnect_resends{count_setting("DAPL_UCM_DREQ_RETRY", 1)},
      time_wait{count_setting("DAPL_UCM_WAIT_TIME", 60000)},
      probe_time{count_setting("DAPPLE_UCM_PROBE_TIME", 60000)},
      queue_length{count_setting("DAPL_UCM_QP_SIZE", large_job ? 5000 : 500, 1)},
      completion_queue_length{count_setting("DAPL_UCM_CQ_SIZE", large_job ? 5000 : 500, 1)} {}

}  // namespace dapple::verbs::ucm

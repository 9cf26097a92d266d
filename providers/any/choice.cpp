#include "providers/any/choice.h"

#include <glob.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>

#include "base/log.h"
#include "base/settings.h"
#include "providers/modules.h"
#include "providers/net/interface.h"

namespace dapple::any {
namespace {

constexpr std::array<std::string_view, 4> kind_names{"verbs", "fabric", "net", "none"};

std::string in_words(const Failure& failure) {
  return failure.what() + (failure.remedy().empty() ? "" : "; " + failure.remedy());
}

// Asking first spares most hosts the loading of libibverbs.
bool has_rdma_device() {
  glob_t found{};
  const bool any =
      glob("/dev/infiniband/uverbs*", GLOB_NOSORT, nullptr, &found) == 0;  // NOLINT(concurrency-mt-unsafe)
  globfree(&found);
  return any;
}

// Shared memory pins nothing, so a program may register all that it has. The kernel knows best whether the
// limit binds this process: a mapping without rights counts against it, and takes no page.
bool may_lock_all_memory() {
  rlimit limit{};
  const auto page = static_cast<size_t>(getpagesize());
  if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return false;
  if (limit.rlim_cur / page >= static_cast<rlim_t>(sysconf(_SC_PHYS_PAGES))) return true;
  const size_t beyond = limit.rlim_cur + page;
  void* trial =
      mmap(nullptr, beyond, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_LOCKED, -1, 0);
  return trial != MAP_FAILED && munmap(trial, beyond) == 0;
}

std::unique_ptr<Device> open_remote(Kind kind, Host& host, AdapterSpec spec) {
  spec.needs_key = true;
  if (kind == Kind::verbs) {
    spec.variant = "cma";
    if (net::is_interface_chosen(spec.instance_data))
      spec.instance_data = to_text(net::choose_interface(spec.instance_data).address);
  }
  return built_in_module("dapple-" + std::string{kind_names[static_cast<size_t>(kind)]}).open(host, spec);
}

// If it is not to be used, the reason says why.
Choice try_verbs(Host& host, const AdapterSpec& spec) {
  if (!has_rdma_device()) return {.reason = "this host has no RDMA device"};
  if (!may_lock_all_memory()) return {.reason = "the locked-memory limit (ulimit -l) is too low for verbs"};
  try {
    std::unique_ptr<Device> device = open_remote(Kind::verbs, host, spec);
    const DeviceInfo& info = device->info();
    if (!info.atomics || !info.immediate_data || info.max_shared_queues == 0)
      return {.reason = info.name + " lacks atomics, immediate data or shared receive queues"};
    std::string reason = info.name + " has an active port";
    return {Kind::verbs, std::move(reason), std::move(device)};
  } catch (const Failure& failure) {
    return {.reason = std::string{"verbs cannot be used: "} + failure.what()};
  }
}

}  // namespace

std::string Choice::name() const { return std::string{kind_names[static_cast<size_t>(kind)]}; }

Choice choose_remote(Host& host, const AdapterSpec& spec) {
  const std::optional<size_t> wanted = choice_setting("DAPPLE_REMOTE", kind_names);
  Choice choice =
      wanted ? Choice{static_cast<Kind>(*wanted), "DAPPLE_REMOTE says so"} : try_verbs(host, spec);
  if (choice.device || (wanted && choice.kind == Kind::none)) return choice;
  if (!wanted) choice.kind = Kind::net;
  try {
    choice.device = open_remote(choice.kind, host, spec);
    return choice;
  } catch (const Failure& failure) {
    // Running short is no reason to give up other hosts for good.
    if ((wanted && failure.step() != Step::file) ||
        DAT_GET_TYPE(failure.code()) == DAT_INSUFFICIENT_RESOURCES)
      throw;
    log(Level::error, "%s reaches this host only: %s", spec.name.c_str(), in_words(failure).c_str());
    return {Kind::none, in_words(failure)};
  }
}

}  // namespace dapple::any

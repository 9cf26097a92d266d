#include "dtest/datstat/host.h"

#include <map>

#include "dtest/datstat/words.h"

namespace dapple::datstat {
namespace {

struct End {
  const Process* process;
  const Adapter* adapter;
  Endpoint* endpoint;
};

// Whether what an endpoint knows of its peer's process, if anything, fits that process.
bool may_lead_to(const End& from, const Process& other) {
  return from.endpoint->peer_process == 0 || from.process->pid_namespace != other.pid_namespace ||
         from.endpoint->peer_process == other.own_id;
}

bool belong_together(const End& active, const End& passive) {
  return active.endpoint->peer == nullptr && active.endpoint->transport == passive.endpoint->transport &&
         active.adapter->header.address == passive.endpoint->remote_address &&
         may_lead_to(active, *passive.process) && may_lead_to(passive, *active.process);
}

void point(const End& from, const End& to) {
  from.endpoint->peer = to.process;
  from.endpoint->peer_adapter = to.adapter;
  from.endpoint->peer_endpoint = to.endpoint;
}

bool listens_for(const Adapter& adapter, const Endpoint& caller) {
  const bool here =
      adapter.header.address == caller.remote_address || text_of(caller.remote_address).starts_with("127.");
  return here &&
         std::ranges::count(adapter.listeners, caller.remote_qualifier, &record::Listener::qualifier) != 0;
}

}  // namespace

Host::Host(const std::vector<pid_t>& named) {
  std::vector<pid_t> ids = all_processes();
  ids.insert(ids.end(), named.begin(), named.end());
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  const auto is_named = [&](pid_t id) { return std::ranges::count(named, id) != 0; };
  for (const pid_t id : ids) {
    Process process = read_process(id);
    if (process.absence.empty() || is_named(id)) processes_.push_back(std::move(process));
  }
  for (const Process& process : processes_) {
    if (named.empty() || is_named(process.id)) shown_.push_back(&process);
  }
  match_ends();
}

bool Host::shows(const Process& process) const { return std::ranges::binary_search(shown_, &process); }

bool Host::is_complete() const {
  return std::ranges::all_of(
      shown_, [](const Process* each) { return each->problems.empty() && each->absence.empty(); });
}

// Both ends know the caller's port and the listener's qualifier.
void Host::match_ends() {
  std::multimap<std::pair<uint64_t, uint64_t>, End> callers;
  std::vector<End> ends;
  for (Process& process : processes_) {
    for (Adapter& adapter : process.adapters) {
      for (Endpoint& endpoint : adapter.endpoints) {
        if (!endpoint.has_link()) continue;
        ends.push_back({&process, &adapter, &endpoint});
        if (endpoint.active != 0)
          callers.insert({{endpoint.local_qualifier, endpoint.remote_qualifier}, ends.back()});
      }
    }
  }
  for (const End& end : ends) {
    if (end.endpoint->active != 0) continue;
    const auto [first, last] =
        callers.equal_range({end.endpoint->remote_qualifier, end.endpoint->local_qualifier});
    const auto found =
        std::find_if(first, last, [&](const auto& each) { return belong_together(each.second, end); });
    if (found == last) continue;
    point(end, found->second);
    point(found->second, end);
  }
  for (const End& end : ends) {
    if (end.endpoint->peer == nullptr) find_peer(*end.process, *end.endpoint);
  }
}

// For an endpoint whose other end does not exist yet, or cannot be seen.
void Host::find_peer(const Process& process, Endpoint& endpoint) const {
  const auto is_peer = [&](const Process& other) {
    if (endpoint.peer_process != 0)
      return other.pid_namespace == process.pid_namespace && other.own_id == endpoint.peer_process;
    return endpoint.state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING &&
           std::ranges::any_of(other.adapters,
                               [&](const Adapter& each) { return listens_for(each, endpoint); });
  };
  if (const auto found = std::ranges::find_if(processes_, is_peer); found != processes_.end())
    endpoint.peer = &*found;
}

}  // namespace dapple::datstat

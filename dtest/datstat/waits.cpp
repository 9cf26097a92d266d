#include "dtest/datstat/waits.h"

#include <cinttypes>
#include <deque>
#include <map>
#include <set>

#include "dapl/events/names.h"
#include "dtest/common/error.h"
#include "dtest/datstat/words.h"

namespace dapple::datstat {
namespace {

using tool::format;
using Kind = Finding::Kind;

// ---- What one process waits for ----

struct Wait {
  Kind kind;
  const Process* peer;  // Null if it cannot be seen from here.
  std::string place;    // Where such a peer is.
  Stamp age;
  std::string opening;  // The sentence up to the peer's name.
  uint32_t others = 0;  // Younger waits for the same peer.
};

bool is_attended(const record::Evd& evd) { return evd.polled != 0 || evd.waiter.value != 0; }

uint64_t messages_of_connection(const record::Queue& queue) {
  return record::messages_in(queue) - queue.messages_before;
}

// Counting holds whether or not either side has polled. A client that resets its counters hides the wait.
bool lacks_receive(const Endpoint& endpoint) {
  if (endpoint.peer_endpoint == nullptr) return false;
  const Endpoint& peer = *endpoint.peer_endpoint;
  const record::Srq* shared = find(endpoint.peer_adapter->srqs, peer.srq);
  const uint64_t receives =
      uint64_t{peer.posted_receives()} + (shared != nullptr ? shared->available.value : 0);
  const uint64_t unmatched =
      messages_of_connection(endpoint.requests) - messages_of_connection(peer.receives);
  return unmatched > receives && unmatched - receives <= endpoint.unfinished_requests();
}

std::string place_of(const Endpoint& endpoint) {
  if (endpoint.remote_address[0] == '\0') return "the senders of its datagrams";
  return format("%s %s %" PRIu64, text_of(endpoint.remote_address).c_str(),
                endpoint.active != 0 ? "qualifier" : "port", endpoint.remote_qualifier);
}

std::optional<Wait> wait_of(const Process& process, const Adapter& adapter, const Endpoint& endpoint) {
  const auto wait = [&](Kind kind, Stamp since, const std::string& what, const char* purpose) {
    const Stamp age = process.age_of(since);
    return Wait{kind, endpoint.peer, place_of(endpoint), age,
                format("%s has waited %s for %s", what.c_str(), duration_text(age).c_str(), purpose)};
  };
  if (endpoint.state == DAT_EP_STATE_ACTIVE_CONNECTION_PENDING)
    return wait(Kind::connection, endpoint.state_since, "a connection request", "an answer from ");
  if (endpoint.state == DAT_EP_STATE_COMPLETION_PENDING)
    return wait(Kind::connection, endpoint.state_since, "an accept", "confirmation from ");
  if (!endpoint.is_connected() || !endpoint.knows_oldest()) return std::nullopt;

  const record::Oldest& oldest = endpoint.oldest;
  const std::string request =
      format("%s of %s", described(oldest.op), counted(oldest.length, "byte").c_str());
  if (lacks_receive(endpoint)) return wait(Kind::request, oldest.since, request, "a receive in ");
  // A request that is done stays in its queue until the consumer looks, and a suppressed one even longer.
  const record::Evd* evd = find(adapter.evds, endpoint.requests.evd);
  if (oldest.awaited == 0 || evd == nullptr || (!is_attended(*evd) && evd->watched == 0)) return std::nullopt;
  return wait(Kind::request, oldest.since, request, "");
}

// The oldest for each peer, the oldest of all first.
std::vector<Wait> unfinished_work(const Process& process, Stamp patience) {
  std::vector<Wait> all;
  for (const Adapter& adapter : process.adapters) {
    for (const Endpoint& endpoint : adapter.endpoints) {
      std::optional<Wait> wait = wait_of(process, adapter, endpoint);
      if (wait && wait->age >= patience) all.push_back(std::move(*wait));
    }
  }
  std::ranges::stable_sort(all, std::greater{}, &Wait::age);
  std::vector<Wait> kept;
  std::map<std::pair<const Process*, std::string>, size_t> places;
  for (Wait& wait : all) {
    const std::string host = wait.peer != nullptr ? "" : wait.place.substr(0, wait.place.find(' '));
    const auto [place, is_new] = places.try_emplace({wait.peer, host}, kept.size());
    if (is_new) {
      kept.push_back(std::move(wait));
    } else {
      ++kept[place->second].others;
    }
  }
  return kept;
}

// How the threads of a process look for messages.
struct Attention {
  uint32_t sleepers = 0;
  bool polls = false;
  std::optional<Stamp> quiet;  // Since any connection moved.

  [[nodiscard]] bool waits() const { return sleepers != 0 || polls; }
};

Attention attention_of(const Process& process) {
  Attention attention;
  for (const Adapter& adapter : process.adapters) {
    for (const record::Evd& evd : adapter.evds) {
      if ((evd.flags & DAT_EVD_DTO_FLAG) == 0) continue;
      attention.sleepers += evd.waiter.value != 0 ? 1 : 0;
      attention.polls = attention.polls || (evd.polled != 0 && evd.waiter.value == 0);
    }
    for (const record::Cno& cno : adapter.cnos) attention.sleepers += cno.waiters.value;
    for (const Endpoint& endpoint : adapter.endpoints) {
      if (endpoint.is_connected())
        attention.quiet = std::min(attention.quiet.value_or(INT64_MAX), process.quiet_for(endpoint));
    }
  }
  return attention;
}

// A message may come from any peer. Those that cannot be seen count as one.
std::vector<Wait> awaited_messages(const Process& process, Stamp quiet) {
  const std::string opening = "has waited " + duration_text(quiet) + " for a message, and is connected to ";
  std::vector<Wait> waits;
  std::set<const Process*> peers;
  for (const Adapter& adapter : process.adapters) {
    for (const Endpoint& endpoint : adapter.endpoints) {
      if (endpoint.is_connected() && peers.insert(endpoint.peer).second)
        waits.push_back({Kind::message, endpoint.peer, place_of(endpoint), quiet, opening});
    }
  }
  return waits;
}

// ---- Following waits from process to process ----

class Graph {
 public:
  Graph(const Host& host, Stamp patience);
  [[nodiscard]] std::vector<Finding> findings() const;

 private:
  struct Node {
    std::vector<Wait> waits;  // For unfinished work if there is any, or else for messages.
    std::vector<const Process*> waiters;
    std::string condition;  // If waits end here, why. It follows "which".
    const Process* root = nullptr;
    const Process* next = nullptr;  // On the way there.

    [[nodiscard]] bool awaits_messages() const {
      return !waits.empty() && waits.front().kind == Kind::message;
    }
  };

  void add(const Process& process);
  void spread_from(bool (*is_root)(const Process&, const Node&));
  [[nodiscard]] std::string trail(const Wait& wait) const;
  void report_halt(const Process& process, std::vector<Finding>& findings) const;
  void report_waits(const Process& process, std::vector<Finding>& findings) const;
  void report_unanswered(const Process& process, std::vector<Finding>& findings) const;
  void report_cycles(std::vector<Finding>& findings) const;

  const Host& host_;
  Stamp patience_;
  std::map<const Process*, Node> nodes_;
};

bool is_halted(const Process& process) { return process.state != Process::State::running; }

Graph::Graph(const Host& host, Stamp patience) : host_{host}, patience_{patience} {
  for (const Process& process : host.processes()) add(process);
  // A halted process explains a wait better than any other. Those that reach no root are in or behind a
  // cycle.
  spread_from([](const Process& process, const Node&) { return is_halted(process); });
  spread_from([](const Process&, const Node& node) { return !node.condition.empty(); });
}

void Graph::add(const Process& process) {
  Node& node = nodes_[&process];
  if (is_halted(process)) {
    node.condition = process.state == Process::State::frozen
                         ? "is frozen, or its progress thread is blocked"
                         : std::string{"is stopped"} +
                               (process.state == Process::State::in_debugger ? " in a debugger" : "");
    return;
  }
  const Attention attention = attention_of(process);
  const bool is_quiet = attention.quiet && *attention.quiet >= patience_;
  node.waits = unfinished_work(process, patience_);
  if (node.waits.empty() && attention.waits() && is_quiet)
    node.waits = awaited_messages(process, *attention.quiet);
  for (const Wait& wait : node.waits) {
    if (wait.peer != nullptr) nodes_[wait.peer].waiters.push_back(&process);
  }

  const auto unseen = std::ranges::find(node.waits, nullptr, &Wait::peer);
  if (!process.problems.empty()) {
    node.condition = "cannot be read";
  } else if (unseen != node.waits.end()) {
    node.condition = "waits for " + unseen->place;
  } else if (node.waits.empty()) {
    node.condition =
        attention.quiet && !is_quiet ? "has other traffic" : "is busy elsewhere, and takes no completions";
    if (attention.waits() && !attention.quiet) node.condition = "waits only for completions";
  } else if (node.awaits_messages() &&
             attention.sleepers + (attention.polls ? 1 : 0) < process.client_threads) {
    node.condition = "waits for a message too, but has other threads";
  }
}

void Graph::spread_from(bool (*is_root)(const Process&, const Node&)) {
  std::deque<const Process*> reached;
  for (auto& [process, node] : nodes_) {
    if (node.root != nullptr || !is_root(*process, node)) continue;
    node.root = process;
    reached.push_back(process);
  }
  for (; !reached.empty(); reached.pop_front()) {
    const Node& awaited = nodes_.at(reached.front());
    for (const Process* waiter : awaited.waiters) {
      Node& node = nodes_.at(waiter);
      if (node.root != nullptr) continue;
      node.root = awaited.root;
      node.next = reached.front();
      reached.push_back(waiter);
    }
  }
}

// The peer, and what becomes of the wait there.
std::string Graph::trail(const Wait& wait) const {
  if (wait.peer == nullptr) return wait.place + ", which cannot be seen from here";
  const Node& node = nodes_.at(wait.peer);
  std::string text = format("process %d, which ", wait.peer->id);
  if (node.root == nullptr) return text + "is caught in a cycle";
  if (node.root != wait.peer) {
    const std::string through =
        node.next != node.root ? format(", by way of process %d,", node.next->id) : "";
    text += format("waits%s for process %d, which ", through.c_str(), node.root->id);
  }
  return text + nodes_.at(node.root).condition;
}

void Graph::report_halt(const Process& process, std::vector<Finding>& findings) const {
  const auto waiting = static_cast<uint64_t>(std::ranges::count_if(
      nodes_, [&](const auto& each) { return each.first != &process && each.second.root == &process; }));
  const std::string held = waiting == 0   ? ""
                           : waiting == 1 ? ", and 1 process here waits for it"
                                          : format(", and %" PRIu64 " processes here wait for it", waiting);
  findings.push_back(
      {Kind::halted, &process, process.title() + " " + nodes_.at(&process).condition + held, 0, &process});
}

void Graph::report_waits(const Process& process, std::vector<Finding>& findings) const {
  const Node& node = nodes_.at(&process);
  const auto root_of = [&](const Wait& wait) {
    return wait.peer != nullptr ? nodes_.at(wait.peer).root : nullptr;
  };
  if (node.awaits_messages()) {
    // The peer on the way to the root. For a root that is one which cannot be seen, if there is any.
    auto wait = std::ranges::find(node.waits, node.next, &Wait::peer);
    if (wait == node.waits.end()) wait = node.waits.begin();
    const bool stuck = node.root == nullptr || is_halted(*node.root);
    findings.push_back({stuck ? Kind::message : Kind::idle, &process,
                        process.title() + " " + wait->opening + trail(*wait), wait->age, root_of(*wait)});
    return;
  }
  for (const Wait& wait : node.waits) {
    const std::string others = wait.others != 0 ? " (and " + counted(wait.others, "more endpoint") + ")" : "";
    findings.push_back({wait.kind, &process, process.title() + others + ": " + wait.opening + trail(wait),
                        wait.age, root_of(wait)});
  }
}

// A caller on this host reports its own wait.
void Graph::report_unanswered(const Process& process, std::vector<Finding>& findings) const {
  const auto calls_here = [&](const Process* waiter) {
    return std::ranges::any_of(nodes_.at(waiter).waits, [&](const Wait& wait) {
      return wait.kind == Kind::connection && wait.peer == &process && host_.shows(*waiter);
    });
  };
  if (std::ranges::any_of(nodes_.at(&process).waiters, calls_here)) return;
  for (const Adapter& adapter : process.adapters) {
    const auto oldest = std::ranges::max_element(
        adapter.connection_requests, {}, [&](const auto& each) { return process.age_of(each.since); });
    if (oldest == adapter.connection_requests.end() || process.age_of(oldest->since) < patience_) continue;
    const Stamp age = process.age_of(oldest->since);
    findings.push_back(
        {Kind::connection, &process,
         format("%s has left a connection request from %s to qualifier %" PRIu64 " unanswered for %s",
                process.title().c_str(), text_of(oldest->remote_address).c_str(), oldest->qualifier,
                duration_text(age).c_str()),
         age, &process});
  }
}

// Follows each process's oldest wait. One for messages counts only if no peer could send any.
void Graph::report_cycles(std::vector<Finding>& findings) const {
  const auto step = [&](const Process* process) -> const Process* {
    const Node& node = nodes_.at(process);
    return node.waits.empty() || (node.awaits_messages() && node.root != nullptr) ? nullptr
                                                                                  : node.waits.front().peer;
  };
  std::set<const Process*> visited;
  for (const Process* start : host_.shown()) {
    std::vector<const Process*> path;
    const Process* at = start;
    for (; at != nullptr && visited.insert(at).second; at = step(at)) path.push_back(at);
    path.erase(path.begin(), std::ranges::find(path, at));
    if (path.empty()) continue;

    Finding finding{Kind::cycle, at, "a cycle: " + at->title()};
    for (const Process* member : path) {
      finding.text += format("%s waits for process %d", member == at ? "" : ", which", step(member)->id);
      finding.cycle.push_back(member->id);
    }
    findings.push_back(std::move(finding));
  }
}

std::vector<Finding> Graph::findings() const {
  std::vector<Finding> findings;
  report_cycles(findings);
  for (const Process* process : host_.shown()) {
    if (is_halted(*process)) {
      report_halt(*process, findings);
    } else {
      report_waits(*process, findings);
      report_unanswered(*process, findings);
    }
  }
  std::ranges::stable_sort(findings, {}, &Finding::kind);
  return findings;
}

}  // namespace

std::vector<Finding> find_waits(const Host& host, Stamp patience) { return Graph{host, patience}.findings(); }

bool any_is_stuck(const std::vector<Finding>& findings) {
  return std::ranges::any_of(findings, [](const Finding& each) { return each.kind != Kind::idle; });
}

}  // namespace dapple::datstat

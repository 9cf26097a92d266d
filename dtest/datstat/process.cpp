#include "dtest/datstat/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <fstream>
#include <iterator>
#include <memory>
#include <sstream>

#include "dtest/common/channel.h"
#include "dtest/common/error.h"
#include "dtest/datstat/words.h"

namespace dapple::datstat {
namespace {

using Descriptor = tool::Socket;
using Folder = std::unique_ptr<DIR, int (*)(DIR*)>;

// A progress thread that is this late for a sample is not being run.
constexpr Stamp longest_lateness = 10 * second;

Folder open_folder(const std::string& path) { return {opendir(path.c_str()), closedir}; }

std::vector<int> numbers_in(const Folder& folder) {
  std::vector<int> numbers;
  while (const dirent* entry = folder ? readdir(folder.get()) : nullptr) {
    char* end = nullptr;
    const long number = std::strtol(entry->d_name, &end, 10);
    if (*end == '\0') numbers.push_back(static_cast<int>(number));
  }
  return numbers;
}

// Empty if the process has gone.
std::string contents(const std::string& path) {
  std::string text;
  std::getline(std::ifstream{path}, text, '\0');
  return text;
}

// The numbers on the line that begins with `name`.
std::vector<int64_t> numbers_after(const std::string& text, const std::string& name) {
  const size_t start = ("\n" + text).find("\n" + name);
  if (start == std::string::npos) return {};
  const size_t first = start + name.size();
  std::istringstream line{text.substr(first, text.find('\n', first) - first)};
  return {std::istream_iterator<int64_t>{line}, {}};
}

struct Thread {
  pid_t id;
  std::string name;
  char state;
};

// Without those that have exited, as the first may have.
std::vector<Thread> threads_of(const std::string& folder) {
  std::vector<Thread> threads;
  for (const pid_t id : numbers_in(open_folder(folder + "/task"))) {
    // The name is in brackets, and may hold any byte.
    const std::string stat = contents(folder + "/task/" + std::to_string(id) + "/stat");
    const size_t open = stat.find('(');
    const size_t close = stat.rfind(") ");
    if (close == std::string::npos || open > close) continue;
    const char state = stat[close + 2];
    if (state != 'Z' && state != 'X') threads.push_back({id, stat.substr(open + 1, close - open - 1), state});
  }
  return threads;
}

std::vector<std::string> record_paths(const std::string& folder, const Folder& descriptors) {
  const std::string wanted = tool::format("/memfd:%s (deleted)", record::file_name);
  std::vector<std::string> paths;
  for (const int number : numbers_in(descriptors)) {
    const std::string name = std::to_string(number);
    const int inside = dirfd(descriptors.get());
    std::array<char, 64> target{};
    if (inside >= 0 && readlinkat(inside, name.c_str(), target.data(), target.size() - 1) > 0 &&
        (target.data() == wanted || std::string_view{target.data()}.starts_with(record::path_start))) {
      paths.push_back(folder + "/fd/" + std::to_string(number));
    }
  }
  return paths;
}

// The descriptor may by now be anything, and opening a pipe or a device has effects.
Descriptor open_record(const std::string& path) {
  const Descriptor place{open(path.c_str(), O_PATH | O_CLOEXEC)};
  struct stat status {};
  struct statfs system {};
  if (place.get() < 0 || fstatfs(place.get(), &system) != 0 || system.f_type != TMPFS_MAGIC ||
      fstat(place.get(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return Descriptor{-1};
  }
  const std::string again = "/proc/self/fd/" + std::to_string(place.get());
  return Descriptor{open(again.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
}

// Of its time namespace.
Stamp clock_offset(const std::string& folder) {
  const std::vector<int64_t> offset = numbers_after(contents(folder + "/timens_offsets"), "monotonic");
  return offset.size() == 2 ? offset[0] * second + offset[1] : 0;
}

void read_identity(const std::string& folder, Process& process) {
  const std::string status = contents(folder + "/status");
  const std::vector<int64_t> ids = numbers_after(status, "NStgid:");
  process.own_id = ids.empty() ? process.id : static_cast<pid_t>(ids.back());
  if (const std::vector<int64_t> pinned = numbers_after(status, "VmPin:"); !pinned.empty())
    process.pinned_bytes = static_cast<uint64_t>(pinned.front()) * 1024;
  if (struct stat space{}; stat((folder + "/ns/pid").c_str(), &space) == 0)
    process.pid_namespace = space.st_ino;
}

// Under strace only some threads are stopped at any moment.
Process::State state_of(const Process& process, const std::vector<Thread>& threads) {
  const auto is_stopped = [](const Thread& thread) { return thread.state == 'T' || thread.state == 't'; };
  if (std::ranges::all_of(threads, is_stopped))
    return threads.front().state == 't' ? Process::State::in_debugger : Process::State::stopped;
  const auto is_late = [&](const Adapter& adapter) {
    return process.age_of(adapter.header.next_sample) > longest_lateness;
  };
  return std::ranges::any_of(process.adapters, is_late) ? Process::State::frozen : Process::State::running;
}

std::string absence_of(const std::string& folder, int error_number) {
  if (access(folder.c_str(), F_OK) != 0) return "does not exist";
  if (threads_of(folder).empty() || error_number == ENOENT) return "is exiting, or has exited";
  if (error_number != 0) return "cannot be looked into: it is another user's, or protected";
  return "has no adapter open, or uses a library that keeps no record";
}

}  // namespace

const char* Process::state_name() const {
  static constexpr std::array names{"running", "stopped", "in a debugger", "frozen"};
  return names.at(static_cast<size_t>(state));
}

std::string Process::title() const {
  return "process " + std::to_string(id) + (command.empty() ? "" : " (" + command + ")");
}

Process read_process(pid_t id) {
  Process process;
  process.id = id;
  const std::string folder = "/proc/" + std::to_string(id);
  // A first thread that has exited shows no descriptors and no memory.
  pid_t thread = id;
  if (access((folder + "/cwd").c_str(), F_OK) != 0 && errno == ENOENT) {
    if (const std::vector<Thread> threads = threads_of(folder); !threads.empty()) thread = threads.front().id;
  }
  const std::string task = folder + "/task/" + std::to_string(thread);
  const Folder descriptors = open_folder(task + "/fd");
  const int error_number = descriptors ? 0 : errno;
  const std::vector<std::string> paths = record_paths(task, descriptors);

  if (!paths.empty()) read_identity(task, process);
  for (const std::string& path : paths) {
    try {
      const Descriptor file = open_record(path);
      std::optional<Adapter> adapter = file.get() >= 0 ? read_adapter(file.get(), thread) : std::nullopt;
      // A child has its parent's descriptors for a moment.
      if (adapter && adapter->header.process == process.own_id)
        process.adapters.push_back(std::move(*adapter));
    } catch (const tool::Error& problem) {
      process.problems.emplace_back(problem.what());
    }
  }
  const bool found = !process.adapters.empty() || !process.problems.empty();
  const std::vector<Thread> threads = found ? threads_of(folder) : std::vector<Thread>{};
  if (threads.empty()) {
    process.adapters.clear();
    process.problems.clear();
    process.absence = absence_of(folder, error_number);
    return process;
  }

  process.command = escaped(threads.front().name);
  process.client_threads = static_cast<uint32_t>(std::ranges::count_if(
      threads, [](const Thread& each) { return each.name != "dapple" && each.name != "dapple-agent"; }));
  process.now = std::chrono::nanoseconds{std::chrono::steady_clock::now().time_since_epoch()}.count() +
                clock_offset(folder) - clock_offset("/proc/self");
  process.state = state_of(process, threads);
  return process;
}

std::vector<pid_t> all_processes() {
  const Folder folder = open_folder("/proc");
  if (!folder) tool::throw_errno("/proc");
  return numbers_in(folder);
}

}  // namespace dapple::datstat

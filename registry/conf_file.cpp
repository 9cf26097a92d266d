#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <set>
#include <utility>

#include "base/fd.h"
#include "base/log.h"
#include "base/settings.h"
#include "registry/conf.h"
#include "registry/outdated.h"

namespace dapple::registry {
namespace {

// Where Debian, Red Hat, Solaris and a stock that was built from source keep the file.
constexpr std::array system_paths{"/etc/dat.conf", "/etc/rdma/dat.conf", "/etc/dat/dat.conf",
                                  "/usr/local/etc/dat.conf"};
// Red Hat gives DAT 1.2 a file of its own.
constexpr const char* red_hat_v1_path = "/etc/rdma/compat-dapl/dat.conf";

constexpr const char* write_one = "write one with datinfo --generate, or use a built-in adapter";

bool means_absent(int error_number) { return error_number == ENOENT || error_number == ENOTDIR; }

// A file that cannot be reached still counts, so that another is not read in its place unnoticed.
bool exists(const char* path) { return access(path, F_OK) == 0 || !means_absent(errno); }

// Stock reads the file as it is loaded, so a relative path starts from the folder of that moment.
const struct FirstFolder {
  FirstFolder() noexcept {
    const char* chosen = secure_getenv("DAT_OVERRIDE");
    if (chosen == nullptr || *chosen == '/' || getcwd(path.data(), path.size()) == nullptr)
      path.front() = '\0';
  }
  std::array<char, PATH_MAX> path{};
} first_folder;

std::string from_first_folder(const std::string& path) {
  if (path.starts_with('/') || first_folder.path.front() == '\0') return path;
  std::string whole =
      std::string{first_folder.path.data()} + '/' + path.substr(path.starts_with("./") ? 2 : 0);
  return exists(whole.c_str()) ? whole : path;
}

std::vector<std::string> choose_paths(uint32_t api_major) {
  if (const auto path = text_setting("DAT_OVERRIDE")) return {from_first_folder(*path)};
  std::vector<std::string> paths;
  if (api_major == 1 && exists(red_hat_v1_path)) paths.emplace_back(red_hat_v1_path);
  for (const char* path : system_paths) {
    const auto is_same_file = [&](const std::string& earlier) {
      struct stat one {};
      struct stat other {};
      return earlier != red_hat_v1_path && stat(earlier.c_str(), &one) == 0 && stat(path, &other) == 0 &&
             one.st_dev == other.st_dev && one.st_ino == other.st_ino;
    };
    if (exists(path) && std::ranges::none_of(paths, is_same_file)) paths.emplace_back(path);
  }
  if (paths.empty()) paths.emplace_back(system_paths.front());
  return paths;
}

Failure file_failure(const std::string& path, const std::string& reason, const char* remedy) {
  return {error(DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED), Step::file, path + ": " + reason, remedy};
}

[[noreturn]] void refuse_for_errno(const std::string& path) {
  const int cause = errno;
  if (cause == EMFILE || cause == ENFILE || cause == ENOMEM) throw_exhausted("reading " + path, cause);
  throw file_failure(path, errno_text(cause), "make the file readable by this user");
}

std::string read_file(const std::string& path) {
  // Looks before opening, because opening a device can have effects and opening a pipe can block.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) refuse_for_errno(path);
  constexpr const char* name_another = "set DAT_OVERRIDE to a dat.conf file";
  if (S_ISDIR(status.st_mode)) throw file_failure(path, "it is a folder, not a file", name_another);
  if (!S_ISREG(status.st_mode))
    throw file_failure(path, "it is a device or a pipe, not a file", name_another);

  const Fd file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
  if (!file) refuse_for_errno(path);
  std::string bytes;
  std::vector<char> block(4096);  // The caller's stack may be small.
  while (const ssize_t count = ::read(file.get(), block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse_for_errno(path);
    bytes.append(block.data(), static_cast<size_t>(count));
    if (bytes.size() > max_file_size) throw file_failure(path, "the file is larger than 1 MiB", name_another);
  }
  return bytes;
}

Conf read_conf_at(const std::string& path) {
  Conf conf;
  conf.path = path;
  if (!exists(conf.path.c_str())) {
    conf.problem = file_failure(conf.path, "there is no such file", write_one);
    return conf;
  }
  try {
    conf.lines = parse_conf(read_file(conf.path));
    std::ranges::for_each(conf.lines, repair_lost_path);
    conf.state = Conf::State::read;
    if (conf.lines.empty()) conf.problem = file_failure(conf.path, "the file has no entries", write_one);
  } catch (const Failure& failure) {
    if (failure.step() != Step::file) throw;
    conf.state = Conf::State::refused;
    conf.problem = failure;
  }
  return conf;
}

// A name belongs to the first file that has it. One that is unreadable, or has the name on a malformed line,
// is not passed over: the program would get another adapter than the administrator meant.
void hide_behind(const Conf& earlier, Conf& later) {
  std::set<std::pair<std::string_view, uint32_t>> taken;
  constexpr uint32_t any_version = 0;
  for (const Line& line : earlier.lines) {
    if (earlier.path == red_hat_v1_path && line.key.major != 1) continue;
    if (line.use == Line::Use::listed) taken.emplace(line.key.name, line.key.major);
    if (line.use == Line::Use::malformed) taken.emplace(line.key.name, any_version);
  }
  for (Line& line : later.lines) {
    if (line.use != Line::Use::listed && line.use != Line::Use::fallback) continue;
    if (earlier.state == Conf::State::refused && (earlier.path != red_hat_v1_path || line.key.major == 1)) {
      line.diagnosis = earlier.path + " comes first, and cannot be read";
    } else if (taken.contains({line.key.name, line.key.major}) ||
               taken.contains({line.key.name, any_version})) {
      line.diagnosis = earlier.path + " comes first, and has this name too";
    } else {
      continue;
    }
    line.use = Line::Use::ignored;
  }
}

}  // namespace

std::vector<Conf> read_confs(uint32_t api_major) {
  std::vector<Conf> confs;
  for (const std::string& path : choose_paths(api_major)) {
    Conf conf = read_conf_at(path);
    for (const Conf& earlier : confs) hide_behind(earlier, conf);
    confs.push_back(std::move(conf));
  }
  return confs;
}

Conf read_conf(uint32_t api_major) { return read_conf_at(choose_paths(api_major).front()); }

void log_diagnoses(const Conf& conf) {
  if (conf.problem) {
    log(conf.state == Conf::State::absent ? Level::info : Level::warning, "%s", conf.problem->what());
  }
  for (const Line& line : conf.lines) {
    if (line.diagnosis.empty()) continue;
    Level level = line.use == Line::Use::ignored ? Level::info : Level::warning;
    if (line.use == Line::Use::malformed) level = Level::error;
    log(level, "%s: line %u: %s", conf.path.c_str(), line.number, line.diagnosis.c_str());
  }
}

}  // namespace dapple::registry

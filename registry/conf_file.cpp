#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <utility>

#include "base/fd.h"
#include "base/log.h"
#include "base/settings.h"
#include "registry/conf.h"

namespace dapple::registry {
namespace {

// Where Debian, Red Hat and Solaris keep the file.
constexpr std::array system_paths{"/etc/dat.conf", "/etc/rdma/dat.conf", "/etc/dat/dat.conf"};
// Red Hat gives DAT 1.2 a file of its own.
constexpr const char* red_hat_v1_path = "/etc/rdma/compat-dapl/dat.conf";

constexpr const char* write_one = "write one with datinfo --generate, or use a built-in adapter";

bool means_absent(int error_number) { return error_number == ENOENT || error_number == ENOTDIR; }

// A file that cannot be reached still counts, so that another is not read in its place unnoticed.
bool exists(const char* path) { return access(path, F_OK) == 0 || !means_absent(errno); }

std::string choose_path(uint32_t api_major) {
  if (auto path = text_setting("DAT_OVERRIDE")) return std::move(*path);
  if (api_major == 1 && exists(red_hat_v1_path)) return red_hat_v1_path;
  for (const char* path : system_paths) {
    if (exists(path)) return path;
  }
  return system_paths.front();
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
  std::array<char, 4096> block{};
  while (const ssize_t count = ::read(file.get(), block.data(), block.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse_for_errno(path);
    bytes.append(block.data(), static_cast<size_t>(count));
    if (bytes.size() > max_file_size) throw file_failure(path, "the file is larger than 1 MiB", name_another);
  }
  return bytes;
}

}  // namespace

Conf read_conf(uint32_t api_major) {
  Conf conf;
  conf.path = choose_path(api_major);
  if (!exists(conf.path.c_str())) {
    conf.problem = file_failure(conf.path, "there is no such file", write_one);
    return conf;
  }
  try {
    conf.lines = parse_conf(read_file(conf.path));
    conf.state = Conf::State::read;
    if (conf.lines.empty()) conf.problem = file_failure(conf.path, "the file has no entries", write_one);
  } catch (const Failure& failure) {
    if (failure.step() != Step::file) throw;
    conf.state = Conf::State::refused;
    conf.problem = failure;
  }
  return conf;
}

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

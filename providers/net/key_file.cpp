#include "providers/net/key_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/failure.h"
#include "base/fd.h"
#include "base/log.h"
#include "base/settings.h"

namespace dapple::net {
namespace {

constexpr size_t shortest_key = 16;
constexpr size_t longest_key_file = 4096;
constexpr const char* choose_another =
    "set DAPPLE_KEY_FILE to a file of your own that every host of the job sees";

[[noreturn]] void refuse(std::string reason, std::string remedy = choose_another) {
  throw Failure{error(DAT_INVALID_PARAMETER), Step::file, std::move(reason), std::move(remedy)};
}

[[noreturn]] void cannot(const char* verb, const std::string& path, int cause = errno) {
  if (cause == EMFILE || cause == ENFILE || cause == ENOMEM) throw_exhausted("opening the key file", cause);
  refuse(std::string{"cannot "} + verb + " the key file " + path + ": " + errno_text(cause));
}

void make_folders_for(const std::string& path) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, end);
    if (access(folder.c_str(), F_OK) == 0) continue;
    if (folder == text_setting("HOME")) refuse("there is no home directory " + folder + " for a key file");
    if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) cannot("make the folder of", path);
  }
}

// The file appears whole, under a link, which never replaces one. Whether the link was made does not matter,
// and NFS may not know: the caller reads whatever is there.
void create(const std::string& path, const std::string& text) {
  make_folders_for(path);
  std::string draft = path + ".XXXXXX";
  const Fd file{mkostemp(draft.data(), O_CLOEXEC)};
  if (!file) cannot("make", path);
  errno = ENOSPC;
  const bool linked = fchmod(file.get(), S_IRUSR | S_IWUSR) == 0 &&
                      write(file.get(), text.data(), text.size()) == static_cast<ssize_t>(text.size()) &&
                      fsync(file.get()) == 0 && link(draft.c_str(), path.c_str()) == 0;
  const int cause = errno;
  unlink(draft.c_str());
  if (linked) log(Level::info, "made the key file %s", path.c_str());
  if (!linked && access(path.c_str(), F_OK) != 0) cannot("make", path, cause);
}

Fd open_to_read(const std::string& path) { return Fd{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)}; }

}  // namespace

std::string key_file_path() {
  if (const std::optional<std::string> given = text_setting("DAPPLE_KEY_FILE")) return *given;
  const std::optional<std::string> chosen = text_setting("XDG_CONFIG_HOME");
  const bool is_chosen = chosen && chosen->starts_with('/');
  const std::optional<std::string> home = text_setting("HOME");
  if (!is_chosen && !home) refuse("HOME is not set, so there is no key file");
  const std::string path = (is_chosen ? *chosen : *home + "/.config") + "/dapple/key";
  // As under sudo: a key that root made in another user's folder would lock that user out.
  struct stat status {};
  std::string nearest = path;
  while (stat(nearest.c_str(), &status) != 0 && nearest.find('/') != std::string::npos)
    nearest.erase(nearest.rfind('/'));
  if (geteuid() == 0 && status.st_uid != 0)
    refuse(nearest + " is another user's, so it is no place for root's key");
  return path;
}

std::string read_key_file(const std::string& path, std::string (*invent)()) {
  Fd file = open_to_read(path);
  if (!file && errno == ENOENT) {
    create(path, invent() + "\n");
    file = open_to_read(path);
  }
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) cannot("read", path);
  if (!S_ISREG(status.st_mode)) refuse("the key file " + path + " is not a regular file");
  if (status.st_uid != geteuid()) refuse("the key file " + path + " belongs to another user");
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
    refuse("other users have access to the key file " + path, "run chmod 600 on it");

  std::string text(longest_key_file + 1, '\0');
  const ssize_t length = read(file.get(), text.data(), text.size());
  if (length < 0) cannot("read", path);
  text.resize(static_cast<size_t>(length));
  const char* start_again = "remove it to have a new key made, and give that to every host";
  if (text.size() > longest_key_file)
    refuse("the key file " + path + " is longer than 4096 bytes", start_again);
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  constexpr const char* space = " \t\r\n";
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  text.erase(text.find_last_not_of(space) + 1).erase(0, text.find_first_not_of(space));
  if (text.size() < shortest_key) refuse("the key in " + path + " is shorter than 16 bytes", start_again);
  return text;
}

}  // namespace dapple::net

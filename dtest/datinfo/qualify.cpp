#include "dtest/datinfo/qualify.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "dtest/common/both_sides.h"
#include "dtest/datinfo/qualify_trial.h"

namespace dapple::datinfo {
namespace {

using namespace tool;

constexpr uint16_t side_port = 47116;
// It changes with the cases, since both sides must run the same.
constexpr const char* greeting = "datinfo --qualify 1";

// Ended by a note of kind `passed`.
std::vector<Note> description_of(const std::string& name) {
  const Adapter adapter{name};
  const DAT_IA_ATTR& limits = adapter.attributes;
  utsname system{};
  uname(&system);
  std::vector<std::string> lines{
      format("%s, provider %u.%u, on %s %s %s", name.c_str(), adapter.provider.provider_version_major,
             adapter.provider.provider_version_minor, system.sysname, system.release, system.machine),
      format("device %s, vendor %s, hardware %u, firmware %u.%u", limits.adapter_name, limits.vendor_name,
             limits.hardware_version_major, limits.firmware_version_major, limits.firmware_version_minor),
      format("depth %d, segments %d, reads %d in and %d out", limits.max_dto_per_ep,
             limits.max_iov_segments_per_dto, limits.max_rdma_read_per_ep_in,
             limits.max_rdma_read_per_ep_out)};
  for (const DAT_NAMED_ATTR& named :
       std::span{adapter.provider.provider_specific_attr,
                 static_cast<size_t>(adapter.provider.num_provider_specific_attr)}) {
    if (std::string_view{named.value} != "TRUE") lines.push_back(format("%s: %s", named.name, named.value));
  }
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view setting{*variable};
    if (setting.starts_with("DAPPLE_IA=")) continue;
    if (setting.starts_with("DAPL_") || setting.starts_with("DAPPLE_") || setting.starts_with("RDMAV_"))
      lines.emplace_back(setting);
  }
  std::vector<Note> notes;
  notes.reserve(lines.size() + 1);
  for (const std::string& line : lines) notes.push_back(Note::of(Note::step, line));
  notes.push_back({Note::passed});
  return notes;
}

void greet(const Channel& channel) {
  channel.set_timeout(std::chrono::seconds{120});
  if (channel.exchange(Note::of(Note::step, greeting)).text() != greeting)
    throw Error{"the other side is not datinfo --qualify of this release"};
}

struct Verdicts {
  Note own;
  Note peers;
};

// The adapter stays open until both sides have finished.
Verdicts run_case(const Case& tried, const std::string& name, const Channel& channel, bool leads) {
  Verdicts verdicts{{Note::passed}, {}};
  std::optional<Trial> trial;
  try {
    tried.run(trial.emplace(name, channel, leads, verdicts.peers));
  } catch (const PeerGone&) {
    throw;
  } catch (const Abandoned&) {
    verdicts.own = {Note::abandoned};
  } catch (const NotOffered&) {
    verdicts.own = {Note::not_offered};
  } catch (const Error& error) {
    verdicts.own = Note::of(Note::failed, error.what());
  }
  channel.send(verdicts.own);
  while (verdicts.peers.kind == Note::step) verdicts.peers = channel.receive<Note>();
  return verdicts;
}

int follow(const std::string& name, const Channel& channel) {
  greet(channel);
  for (const Note& note : description_of(name)) channel.send(note);
  bool sound = true;
  for (const Case& tried : cases()) {
    const auto [own, peers] = run_case(tried, name, channel, false);
    sound = sound && own.kind != Note::failed && peers.kind != Note::failed;
  }
  return sound ? 0 : 1;
}

int lead(const std::string& name, const Channel& channel, const std::optional<std::string>& host) {
  std::vector<Note> description = description_of(name);
  description.pop_back();
  std::puts("This side:");
  for (const Note& note : description) std::printf("  %s\n", note.text().c_str());
  greet(channel);
  std::puts(host ? "The other side:" : "The other side is a second process on this host.");
  for (Note note; (note = channel.receive<Note>()).kind == Note::step;) {
    if (host) std::printf("  %s\n", note.text().c_str());
  }

  int passed = 0;
  int failed = 0;
  for (const Case& tried : cases()) {
    std::printf("%-44s", tried.name);
    std::fflush(stdout);  // In case the driver hangs or crashes.
    const auto [own, peers] = run_case(tried, name, channel, true);
    if (own.kind == Note::passed && peers.kind == Note::passed) {
      ++passed;
      std::puts("ok");
    } else if (own.kind == Note::not_offered || peers.kind == Note::not_offered) {
      std::puts("not offered");
    } else {
      ++failed;
      std::puts("FAILED");
      if (own.kind == Note::failed) std::printf("  this side: %s\n", own.text().c_str());
      if (peers.kind == Note::failed) std::printf("  the other side: %s\n", peers.text().c_str());
    }
  }
  std::printf("%d passed, %d failed, %d not offered\n", passed, failed,
              static_cast<int>(cases().size()) - passed - failed);
  return failed == 0 ? 0 : 1;
}

// This is a DAT 2.0 program, and DAPPLE_IA lets it open a u1.2 line too.
void choose(const std::string& adapter) { setenv("DAPPLE_IA", adapter.c_str(), 1); }

}  // namespace

int qualify(const std::string& adapter, const std::optional<std::string>& host) {
  choose(adapter);
  if (host) return lead(adapter, Channel::connect(*host, side_port), host);
  return run_both_sides(
      "datinfo", [&](const Channel& channel) { return follow(adapter, channel); },
      [&](const Channel& channel) { return lead(adapter, channel, host); });
}

int serve_qualification(const std::string& adapter) {
  choose(adapter);
  static_cast<void>(Adapter{adapter});
  const Channel channel = [] {
    const Listener listener{side_port};
    std::printf("Waiting on TCP port %u. The other side prints the report.\n", side_port);
    std::fflush(stdout);
    return listener.accept();
  }();
  return follow(adapter, channel);
}

}  // namespace dapple::datinfo

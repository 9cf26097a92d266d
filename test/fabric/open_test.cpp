// Opening dapple-fabric: which provider it takes, and what it leaves alone in the process.
#include <dapple/diagnostics.h>
#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "test/net/network.h"
#include "test/support/peer.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

// libfabric reads its variables once, so each case is a process of its own.
class Opening : public OwnNetwork {
 protected:
  Opening() { std::filesystem::create_directory(folder_); }
  ~Opening() override { std::filesystem::remove_all(folder_); }

  // What a line with that instance data gives: the vendor's name, or else the log.
  std::string outcome_of(const std::string& instance_data, std::vector<std::string> environment) {
    std::ofstream{folder_ / "dat.conf"} << "mine u2.0 threadsafe default libdapple-fabric.so dapple.1.0 \""
                                        << instance_data << "\" \"\"\n";
    environment.push_back("DAT_OVERRIDE=" + (folder_ / "dat.conf").string());
    Peer peer{"reports_its_opening", {.environment = std::move(environment)}};
    const auto outcome = peer.get<std::array<char, 1024>>();
    peer.expect_success();
    return outcome.data();
  }

  const std::filesystem::path folder_ = testing::TempDir() + "dapple-fabric-" + std::to_string(getpid());
};

DAPPLE_ROLE(reports_its_opening) {
  if (const char* filter = secure_getenv("FI_PROVIDER"); filter != nullptr && *filter == '\0')
    unsetenv("FI_PROVIDER");
  std::array<char, 1024> outcome{};
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  if (dat_ia_open(const_cast<char*>("mine"), 8, &async, &ia) == DAT_SUCCESS) {
    ok(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
    std::string{Side{"mine"}.limits.vendor_name}.copy(outcome.data(), outcome.size() - 1);
  } else {
    DAPPLE_FAILURE failure{};
    ok(dapple_open_failure(&failure));
    std::string{failure.reason}.copy(outcome.data(), outcome.size() - 1);
    const Side unaffected{"dapple-net"};
  }
  parent.put(outcome);
}

testing::AssertionResult says(const std::string& outcome, const std::string& words) {
  return testing::AssertionResult{outcome.find(words) != std::string::npos} << "the outcome is: " << outcome;
}

TEST_F(Opening, TheLineOrElseTheVariableNamesTheProvider) {
  EXPECT_TRUE(says(outcome_of("provider=shm", {"FI_PROVIDER=tcp,shm"}), " shm on "));
  EXPECT_TRUE(says(outcome_of("interface=lo domain=lo", {"FI_PROVIDER=tcp"}), " tcp"));
}

// The test's own network has no RDMA address, but another kind of device would still show.
TEST_F(Opening, WithNeitherItNeverSettlesForSoftware) {
  EXPECT_TRUE(says(outcome_of("", {"FI_PROVIDER=^cxi,efa,opx,psm2,verbs"}), "has no hardware provider"));
}

TEST_F(Opening, WrongParametersAreRefusedWithTheirNames) {
  EXPECT_TRUE(says(outcome_of("provider=pigeon", {"FI_PROVIDER="}), "no provider 'pigeon'"));
  EXPECT_TRUE(says(outcome_of("domain=nowhere", {"FI_PROVIDER=tcp"}), "on domain 'nowhere'"));
  EXPECT_TRUE(says(outcome_of("efa", {}), "the word 'efa'"));
  EXPECT_TRUE(says(outcome_of("interface=", {}), "the word 'interface='"));
}

TEST_F(Opening, WithoutLibfabricOnlyThisAdapterFails) {
  std::ofstream{folder_ / "libfabric.so.1"} << "not a library";
  EXPECT_TRUE(says(outcome_of("", {"LD_LIBRARY_PATH=" + folder_.string()}), "libfabric.so.1"));
}

TEST_F(Opening, AnotherKindOfAdapterIsRefusedWithTheReason) {
  const CapturedLog log;
  const Side fabric;
  const Side sockets{"dapple-net"};
  const Listener listener = fabric.listen();
  const Endpoint client = sockets.endpoint();
  ok(client.connect(listener.address));
  client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
  EXPECT_TRUE(log.contains("the peer's adapter is dapple-net, and this one is dapple-fabric on tcp"));
  EXPECT_TRUE(log.contains("and this one is dapple-net"));
  expect_empty(listener.evd);
}

using Host = OwnNetwork;

bool libfabric_is_loaded() { return dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD) != nullptr; }

std::vector<std::string> process_state() {
  std::vector<std::string> state;
  for (char** entry = environ; *entry != nullptr; ++entry) state.emplace_back(*entry);
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    state.push_back(std::to_string(reinterpret_cast<uintptr_t>(action.sa_handler)));
  }
  cpu_set_t processors;
  sched_getaffinity(0, sizeof processors, &processors);
  state.push_back(std::to_string(CPU_COUNT(&processors)));
  return state;
}

DAPPLE_ROLE(loads_libfabric) {
  const std::array documented{"FI_MR_CACHE_MAX_COUNT", "FI_OFI_RXM_SAR_LIMIT", "FI_OFI_RXM_USE_SRX"};
  for (const char* name : documented) unsetenv(name);
  setenv("FI_OFI_RXM_MSG_RX_SIZE", "100", 1);
  std::signal(SIGTERM, [](int) {});
  std::signal(SIGINT, SIG_IGN);
  const Side shared_memory{"dapple-shm"};
  EXPECT_FALSE(libfabric_is_loaded());
  const std::vector<std::string> before = process_state();
  Pair{}.expect_healthy();
  EXPECT_STREQ(secure_getenv("FI_MR_CACHE_MAX_COUNT"), "0");
  EXPECT_STREQ(secure_getenv("FI_OFI_RXM_MSG_RX_SIZE"), "100");
  for (const char* name : documented) unsetenv(name);
  EXPECT_TRUE(libfabric_is_loaded());
  EXPECT_EQ(process_state(), before);
}

TEST_F(Host, LibfabricLoadsOnOpeningAndChangesNoHandlerAndOnlyTheDocumentedVariables) {
  // The shm provider sets its handlers only when an endpoint opens.
  Peer{"loads_libfabric", {.environment = {"FI_PROVIDER=shm"}}}.expect_success();
}

DAPPLE_ROLE(sets_signals_while_loading) {
  const sighandler_t handler = [](int) {};
  Thread other{[&] {
    eventually(libfabric_is_loaded);
    std::signal(SIGUSR1, handler);
    std::signal(SIGUSR2, SIG_IGN);
  }};
  const Side side;
  other.join();
  EXPECT_EQ(std::signal(SIGUSR1, SIG_DFL), handler);
  EXPECT_EQ(std::signal(SIGUSR2, SIG_DFL), SIG_IGN);
}

TEST_F(Host, HandlersThatAnotherThreadSetsWhileLibfabricLoadsAreKept) {
  Peer{"sets_signals_while_loading"}.expect_success();
}

}  // namespace
}  // namespace dapple::test

// The user's key: its file, and who gets in.
#include "base/acceptor.h"
#include "providers/net/greeting.h"
#include "test/any/fixture.h"
#include "test/support/peer.h"

namespace dapple::test {
namespace {

using Admission = OwnHome;

const std::string one_key = "0123456789abcdef0123456789abcdef";
const std::string other_key = "fedcba9876543210fedcba9876543210";

std::string next_greeting(const RawSocket& socket) { return socket.read_exactly(sizeof(net::Greeting)); }

net::Verdict verdict_of(const std::string& greeting) {
  return static_cast<net::Verdict>(greeting.at(offsetof(net::Greeting, verdict)));
}

// Carries one handshake between two real adapters, and keeps what the caller said.
struct Relay {
  Relay(const Side& side, const Listener& listener)
      : client{side.endpoint()},
        to_caller{call(listener.address)},
        to_listener{RawSocket::connect(listener.address)} {}

  [[nodiscard]] RawSocket call(Address decoy) const {
    static uint32_t last_host = INADDR_LOOPBACK;
    decoy.host.sin_addr.s_addr = htonl(++last_host);
    const RawSocket port = RawSocket::listen(decoy);
    ok(client.connect(decoy, "hello"));
    return port.accept();
  }

  Endpoint client;
  RawSocket to_caller;
  RawSocket to_listener;
};

TEST_F(Admission, TheKeyIsMadeOnFirstUseForItsOwnerAlone) {
  Side client{"dapple"};
  const std::string key = text_of(default_key);
  EXPECT_EQ(key.size(), 65U);
  EXPECT_EQ(std::filesystem::status(default_key).permissions(), std::filesystem::perms{0600});
  Side server{"dapple"};
  EXPECT_EQ(text_of(default_key), key);
  expect_reachable(client, server);
  EXPECT_TRUE(log.contains("tcp connection"));

  open_with("XDG_CONFIG_HOME", home + "/a/b");
  EXPECT_NE(text_of(home + "/a/b/dapple/key"), key);
  EXPECT_EQ(text_of(home + "/a/b/dapple/key").size(), 65U);
}

DAPPLE_ROLE(key_maker) {
  parent.notify();
  parent.await();
  Side side{"dapple"};
  parent.notify();
  connect_to(parent, side);
  parent.await();
}

TEST_F(Admission, OfManyProcessesThatMakeTheKeyAtOnceOneWins) {
  std::vector<std::unique_ptr<Peer>> peers(8);
  for (auto& peer : peers) peer = std::make_unique<Peer>("key_maker");
  for (const auto& peer : peers) peer->await();
  for (const auto& peer : peers) peer->notify();
  const Side side{"dapple"};
  for (const auto& peer : peers) {
    peer->await();
    accept_from(*peer, side);
    peer->notify();
    peer->expect_success();
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator{home + "/.config/dapple"}, {}), 1);
}

TEST_F(Admission, AKeyReadsTheSameHoweverAnEditorSavedIt) {
  const auto server = open_with("DAPPLE_KEY_FILE", key_file("plain", one_key));
  for (const std::string& text : {one_key + "\n", one_key + "\r\n", "\xEF\xBB\xBF " + one_key + " \n\n"})
    expect_reachable(*open_with("DAPPLE_KEY_FILE", key_file("saved", text)), *server);
}

TEST_F(Admission, AnotherKeyIsRefusedAndBothLogsNameTheirFile) {
  const auto client = open_with("DAPPLE_KEY_FILE", key_file("clients", one_key));
  const auto server = open_with("DAPPLE_KEY_FILE", key_file("servers", other_key));
  expect_turned_away(*client, *server);
  for (const char* name : {"/clients", "/servers"})
    EXPECT_TRUE(log.contains("does not hold the key in " + home + name + "; copy that file")) << name;
}

TEST_F(Admission, DappleNetAsksForAKeyOnlyWhenItIsGivenOne) {
  Side open_to_all{"dapple-net"};
  EXPECT_FALSE(std::filesystem::exists(default_key));
  Side joint{"dapple"};
  expect_turned_away(open_to_all, joint);
  expect_turned_away(joint, open_to_all);
  EXPECT_TRUE(log.contains("the peer has no key, and this adapter admits only holders of " + default_key));
  EXPECT_TRUE(log.contains("set DAPPLE_KEY_FILE to a copy of the peer's key file"));

  const auto keyed = open_with("DAPPLE_KEY_FILE", default_key, "dapple-net");
  expect_reachable(*keyed, joint);
  expect_reachable(joint, *keyed);
  expect_turned_away(open_to_all, *keyed);
}

TEST_F(Admission, ARecordedHandshakeIsOfNoUseToEitherSide) {
  const Side client_side{"dapple"};
  const Side server_side{"dapple"};
  const Listener listener = server_side.listen();
  const Relay relay{client_side, listener};
  const std::string request = next_greeting(relay.to_caller);
  relay.to_listener.write(request);
  const std::string challenge = next_greeting(relay.to_listener);
  expect_quiet(listener.evd);
  relay.to_caller.write(challenge);
  const std::string response = next_greeting(relay.to_caller);
  relay.to_listener.write(response);
  ok(dat_cr_reject(listener.next_request(), 0, nullptr));

  const RawSocket replay = RawSocket::connect(listener.address);
  replay.write(request + response);
  EXPECT_EQ(verdict_of(next_greeting(replay)), net::Verdict::challenge);
  EXPECT_EQ(verdict_of(next_greeting(replay)), net::Verdict::other_key);
  expect_empty(listener.evd);

  const Relay impostor{client_side, listener};
  EXPECT_NE(next_greeting(impostor.to_caller), request);
  impostor.to_caller.write(challenge);
  impostor.client.expect(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

TEST_F(Admission, TheProofCoversTheWholeGreeting) {
  const Side client_side{"dapple"};
  const Side server_side{"dapple"};
  const Listener listener = server_side.listen();
  const std::string request = next_greeting(Relay{client_side, listener}.to_caller);
  for (const size_t place : {offsetof(net::Greeting, identity), offsetof(net::Greeting, data) + 4,
                             offsetof(net::Greeting, nonce), sizeof(net::Greeting) - 1}) {
    std::string changed = request;
    changed[place] ^= 1;
    const RawSocket socket = RawSocket::connect(listener.address);
    socket.write(changed);
    const std::string answer = next_greeting(socket);
    EXPECT_EQ(verdict_of(answer), net::Verdict::other_key) << place;
    EXPECT_EQ(answer.find_first_not_of('\0', offsetof(net::Greeting, proof)), std::string::npos);
  }
}

TEST_F(Admission, ACallerThatWasDroppedToMakeRoomCallsAgain) {
  const Side client_side{"dapple"};
  const Side server_side{"dapple"};
  const Listener listener = server_side.listen();
  const Relay relay{client_side, listener};
  const std::string request = next_greeting(relay.to_caller);
  relay.to_listener.write(request);
  next_greeting(relay.to_listener);
  std::vector<RawSocket> crowd;
  for (size_t count = 0; count < Acceptor::most_strangers; ++count) {
    crowd.push_back(RawSocket::connect(listener.address));
    crowd.back().write(request);
  }
  // Nobody listens at the relay's address now, so the caller goes on to this host's own.
  relay.to_caller.write(next_greeting(relay.to_listener));
  ok(server_side.endpoint().accept(listener.next_request()));
  relay.client.expect(DAT_CONNECTION_EVENT_ESTABLISHED);
}

TEST_F(Admission, AnUnfitKeyFileIsRefusedWithItsReason) {
  mkfifo((home + "/pipe").c_str(), 0600);
  const std::vector<std::pair<std::string, std::string>> unfit{
      {key_file("shared", one_key, 0640), "run chmod 600"},
      {key_file("empty", "\n"), "shorter than 16 bytes"},
      {key_file("long", std::string(5000, 'a')), "longer than 4096 bytes"},
      {home + "/pipe", "not a regular file"},
      {home + "/empty/key", "cannot read the key file"}};
  for (const auto& [file, reason] : unfit) {
    const ScopedVariable variable{"DAPPLE_KEY_FILE", file.c_str()};
    refused(try_to_open("dapple-net"), DAT_INVALID_PARAMETER);
    const Side side{"dapple"};
    EXPECT_EQ(side.named_attribute("REMOTE_TRANSPORT"), "none");
    const std::string said = side.named_attribute("REMOTE_REASON").value_or("");
    EXPECT_TRUE(said.find(reason) != std::string::npos && said.find(file) != std::string::npos) << said;
  }
}

}  // namespace
}  // namespace dapple::test

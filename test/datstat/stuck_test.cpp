// datstat --stuck. A wait has an age only once it has been sampled, so each of these takes a second or two.
#include <gtest/gtest.h>

#include "test/datstat/datstat.h"
#include "test/datstat/puppet.h"

namespace dapple::test {
namespace {

using Verb = Puppet::Verb;

constexpr const char* stuck = "--stuck --after 0.2";

TEST(AnyStuck, SendsAreFollowedToAStoppedProcessAndThenClear) {
  const Puppet first;
  const Puppet second;
  const Puppet last;
  first.connect_to(second);
  second.connect_to(last);
  first.order(Verb::send, 0, 100);
  second.order(Verb::send, 1, 4096);
  last.stop();

  const std::vector all{first.pid(), second.pid(), last.pid()};
  const Output output = await_datstat(stuck, all, "2 processes here wait for it");
  expect_match(output, 1, "^process " + last.id() + " \\(datstat-test\\) is stopped");
  expect_match(output, 1,
               "^process " + second.id() +
                   " .*: a send of 4096 bytes has waited [0-9]+ s for a receive in process " + last.id() +
                   ", which is stopped$");
  expect_match(output, 1,
               "^process " + first.id() + " .*: a send of 100 bytes .* for a receive in process " +
                   second.id() + ", which waits for process " + last.id() + ", which is stopped$");
  const nlohmann::json findings =
      datstat(stuck + std::string{" --json"}, {first.pid()}).json().at("findings");
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].at("kind"), "request");
  EXPECT_EQ(findings[0].at("root_pid"), last.pid());
  EXPECT_GE(findings[0].at("seconds"), 0.2);
  EXPECT_EQ(datstat("--stuck --after 1000", {first.pid()}).text, "Nothing is stuck.\n");

  // The sends are then done, although no process has taken a completion.
  last.resume();
  last.order(Verb::receive, 0, 4096);
  second.order(Verb::receive, 0, 100);
  expect_match(datstat(stuck, all), 0, "^Nothing is stuck");
}

// An RDMA device would serve it.
TEST(AnyStuck, RequestThatAStoppedPeerMustServe) {
  const Puppet sender{{.environment = {"DAPPLE_SHM_COPY=staged"}}};
  const Puppet receiver;
  sender.connect_to(receiver);
  constexpr size_t size = size_t{1} << 20;
  receiver.order(Verb::receive, 0, size);
  receiver.stop();
  sender.order(Verb::send, 0, size);
  sender.order(Verb::poll_requests);
  await_datstat(
      stuck, {sender.pid()},
      "a send of 1048576 bytes has waited [0-9]+ s for process " + receiver.id() + ", which is stopped$");
}

TEST(AnyStuck, UnansweredConnectionRequest) {
  const Puppet client;
  const Puppet server;
  const Address address = server.listen();
  client.call(address);
  await_datstat(stuck, {server.pid()},
                "has left a connection request from [0-9.]+ to qualifier " +
                    std::to_string(address.qualifier) + " unanswered for");
  expect_match(datstat(stuck, {client.pid()}), 1,
               "a connection request has waited [0-9]+ s for an answer from process " + server.id() +
                   ", which is busy elsewhere");
}

TEST(Stuck, CycleOfSends) {
  const std::array<Puppet, 3> ring;
  for (size_t index = 0; index < ring.size(); ++index)
    ring[index].connect_to(ring[(index + 1) % ring.size()]);
  for (size_t index = 0; index < ring.size(); ++index) ring[index].order(Verb::send, index == 0 ? 0 : 1, 8);
  const Output output = await_datstat(stuck, {ring[0].pid()},
                                      "^a cycle: process " + ring[0].id() + " .* waits for process " +
                                          ring[1].id() + ", which waits for process " + ring[2].id() +
                                          ", which waits for process " + ring[0].id() + "$");
  expect_match(output, 1, "a send of 8 bytes .* which is caught in a cycle");
}

// A server that waits for an idle client is in order. It is not once the client stops, or waits too.
TEST(Stuck, WaitForAMessageCountsOnlyIfNoneCanCome) {
  const Puppet client;
  const Puppet server;
  client.connect_to(server);
  server.order(Verb::await_receive);
  const std::string waiting = "process " + server.id() +
                              " .* has waited [0-9]+ s for a message, and is connected to process " +
                              client.id();
  const Output idle = await_datstat(stuck, {server.pid()}, "^idle: " + waiting + ", which is busy elsewhere");
  expect_match(idle, 0, "^Nothing is stuck");

  client.stop();
  expect_match(datstat(stuck, {server.pid()}), 1, "^" + waiting + ", which is stopped$");
  client.resume();

  client.order(Verb::poll_receives);
  // A sanitizer may have a thread of its own, which for all that datstat knows could send.
  const std::string verdict =
      sanitized ? "(is caught in a cycle|waits for a message too)" : "is caught in a cycle";
  await_datstat(stuck, {server.pid()}, waiting + ", which " + verdict);
}

}  // namespace
}  // namespace dapple::test

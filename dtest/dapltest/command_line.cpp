#include "dtest/dapltest/command_line.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <string_view>

#include "dtest/common/options.h"
#include "dtest/dapltest/protocol.h"

namespace dapple::tool::dapltest {
namespace {

using Words = std::vector<std::string>;
using Text = const std::string&;

constexpr const char* overview =
    "Usage: dapltest [-T S] [OPTION]...                   serve clients until one says quit\n"
    "       dapltest -T T -s SERVER [OPTION]... OP...     transaction test\n"
    "       dapltest -T P -s SERVER [OPTION]... OP        performance test\n"
    "       dapltest -T Q -s SERVER [OPTION]...           tell the server to quit\n"
    "       dapltest -T L [OPTION]... [LIMIT]...          limit test\n"
    "       dapltest -T F -f GROUP [OPTION]... [CASE]...  function and feature test\n"
    "       dapltest -f FILE                              take the arguments from a file\n"
    "Exercises a DAT adapter. -T comes first; 'dapltest -T X --help' describes test X.\n";

// An operation's -f comes after the options, where getopt would take it for one.
constexpr const char* late_mark = "+f";

void append_words(Words& words, std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  for (size_t start = 0; (start = text.find_first_not_of(blanks, start)) != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_of(blanks, start), text.size());
    words.emplace_back(text.substr(start, end - start));
    start = end;
  }
}

// Words between blanks. One that starts with # ends its line.
Words read_script(Text path) {
  constexpr size_t longest_script = 1 << 16;
  const Owned<FILE*, std::fclose> file{std::fopen(path.c_str(), "re")};
  if (!file) throw_errno(path);
  std::string text(longest_script + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (std::ferror(file.get()) != 0) throw_errno(path);
  if (text.size() > longest_script || text.find('\0') != std::string::npos) {
    throw UsageError{path + " is not a list of arguments"};
  }
  Words words;
  for (Text line : split(text, '\n')) {
    Words found;
    append_words(found, line);
    words.insert(words.end(), found.begin(),
                 std::ranges::find_if(found, [](Text word) { return word[0] == '#'; }));
  }
  if (words.empty()) throw UsageError{path + " holds no arguments"};
  return words;
}

// Removes "-X VALUE" or "-XVALUE" from the front.
std::optional<std::string> take_leading(Words& words, Text option) {
  if (words.empty() || !words.front().starts_with(option)) return std::nullopt;
  std::string value = words.front().substr(option.size());
  words.erase(words.begin());
  if (value.empty()) {
    if (words.empty()) throw UsageError{option + " needs a value"};
    value = words.front();
    words.erase(words.begin());
  }
  return value;
}

// Reads "RR|RW|SR [SIZE [SEGMENTS]]" from `next` on.
Operation take_transfer(const Words& words, size_t& next) {
  if (next == words.size()) throw UsageError{"an operation needs RR, RW or SR"};
  Operation operation;
  operation.transfer = static_cast<Transfer>(parse_choice(words[next++], {"RR", "RW", "SR"}));
  for (uint32_t* number : {&operation.segment_size, &operation.segments}) {
    if (next == words.size() || std::isdigit(static_cast<unsigned char>(words[next][0])) == 0) break;
    *number = static_cast<uint32_t>(parse_number(words[next++], 0, UINT32_MAX));
  }
  return operation;
}

std::vector<Operation> parse_operations(const Words& operands) {
  Words words;
  for (Text operand : operands) append_words(words, operand);
  std::vector<Operation> operations;
  for (size_t next = 0; next < words.size();) {
    const bool by_server = parse_choice(words[next++], {"client", "server"}) == 1;
    Operation& operation = operations.emplace_back(take_transfer(words, next));
    operation.by_server = by_server;
    operation.reap_late = next < words.size() && (words[next] == late_mark || words[next] == "-f");
    if (operation.reap_late) ++next;
  }
  return operations;
}

// The options of one test type.
class Parser {
 public:
  explicit Parser(Words words) : words_{std::move(words)} {}

  std::optional<Command> serve();
  std::optional<Command> transaction();
  std::optional<Command> performance();
  std::optional<Command> quit();
  std::optional<Command> limits();
  std::optional<Command> features();

 private:
  Options common_options(const char* usage);
  Options client_options(const char* usage);
  std::optional<Words> parse(const Options& options);
  Command request(Request wanted) const;

  Words words_;
  Settings settings_;
};

Options Parser::common_options(const char* usage) {
  Options options{"dapltest", usage};
  options.text({'D', nullptr}, "ADAPTER", "adapter to open (dapple)", settings_.adapter)
      .number({'n', nullptr}, "PORT", "the server's connection qualifier (62000)", settings_.port, 1,
              INT32_MAX)
      .add({'R', nullptr}, "BE|HT|LL|EC|PM", "quality of service (BE, best effort)",
           [this](Text name) {
             constexpr std::array levels{DAT_QOS_BEST_EFFORT, DAT_QOS_HIGH_THROUGHPUT, DAT_QOS_LOW_LATENCY,
                                         DAT_QOS_ECONOMY, DAT_QOS_PREMIUM};
             settings_.qos = levels.at(parse_choice(name, {"BE", "HT", "LL", "EC", "PM"}));
           })
      .flag({'d', nullptr}, "describe the adapter and each request", settings_.debug);
  return options;
}

Options Parser::client_options(const char* usage) {
  Options options = common_options(usage);
  options.text({'s', nullptr}, "SERVER", "the server's host name or address", settings_.server);
  return options;
}

std::optional<Words> Parser::parse(const Options& options) {
  std::string tool = "dapltest";
  std::vector<char*> arguments{tool.data()};
  for (std::string& word : words_) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  return options.parse(static_cast<int>(arguments.size() - 1), arguments.data());
}

Command Parser::request(Request wanted) const {
  if (settings_.server.empty()) throw UsageError{"name the server with -s"};
  if (const char* fault = fault_in(wanted)) throw UsageError{fault};
  return {settings_, std::move(wanted)};
}

void refuse_operands(const Words& operands, size_t used = 0) {
  if (operands.size() > used) throw UsageError{"unexpected argument '" + operands[used] + "'"};
}

std::optional<Command> Parser::serve() {
  const auto operands = parse(common_options(overview));
  if (!operands) return std::nullopt;
  refuse_operands(*operands);
  return Command{settings_, Serve{}};
}

std::optional<Command> Parser::transaction() {
  Transaction test;
  Options options = client_options(
      "Usage: dapltest -T T -s SERVER [OPTION]... OP...\n"
      "Repeats a list of operations, which must hold a send from each side. An OP is\n"
      "  client|server SR|RW|RR [SEGMENT_SIZE [SEGMENTS]] [-f]\n"
      "for a send, RDMA write or RDMA read by that side (4096 bytes, 1 segment). -f on a client's\n"
      "send and on a later one of the server's collects the first's completion after the second.\n");
  options.number({'i', nullptr}, "COUNT", "iterations (1000)", test.iterations, 1)
      .number({'t', nullptr}, "COUNT", "threads (1)", test.threads, 1)
      .number({'w', nullptr}, "COUNT", "endpoints for each thread (1)", test.endpoints_per_thread, 1)
      .flag({'V', nullptr}, "change and compare the data in every iteration, not only once", test.validate)
      .flag({'P', nullptr}, "poll for completions", test.poll)
      .flag({'r', nullptr}, "connect through reserved service points", test.reserved_points);
  std::ranges::replace(words_, std::string{"-f"}, std::string{late_mark});
  const auto operands = parse(options);
  if (!operands) return std::nullopt;
  test.operations = parse_operations(*operands);
  if (test.validate) {
    for (const bool by_server : {true, false, true}) test.operations.push_back({.by_server = by_server});
  }
  return request(test);
}

std::optional<Command> Parser::performance() {
  Performance test;
  Options options = client_options(
      "Usage: dapltest -T P -s SERVER [OPTION]... RW|RR [SEGMENT_SIZE [SEGMENTS]]\n"
      "Times RDMA writes or reads (4096 bytes, 1 segment): pipelined, then one at a time.\n");
  options.number({'i', nullptr}, "COUNT", "operations in each part (1000)", test.iterations, 1)
      .number({'p', nullptr}, "COUNT", "pipeline length (the adapter's limit)", test.pipeline, 1)
      .add({'m', nullptr}, "b|p", "block (the default) or poll for completions", [&](Text mode) {
        test.poll = parse_choice(mode.substr(0, 1), {"b", "p"}) == 1;
      });
  const auto operands = parse(options);
  if (!operands) return std::nullopt;
  size_t next = 0;
  test.operation = take_transfer(*operands, next);
  refuse_operands(*operands, next);
  return request(test);
}

std::optional<Command> Parser::quit() {
  const auto operands =
      parse(client_options("Usage: dapltest -T Q -s SERVER [OPTION]...\n"
                           "Tells the server to exit once its running tests have ended.\n"));
  if (!operands) return std::nullopt;
  refuse_operands(*operands);
  return request(Quit{});
}

std::optional<Command> Parser::limits() {
  Limits test;
  Options options = common_options(
      "Usage: dapltest -T L [OPTION]... [LIMIT]...\n"
      "Creates objects until the adapter refuses. A LIMIT is one of these; the default is all.\n"
      "  limit_ia limit_pz limit_cno limit_evd limit_ep limit_rsp limit_psp limit_lmr\n"
      "  limit_rpost limit_size_lmr\n");
  options.number({'m', nullptr}, "COUNT", "stop at this many (1000)", test.maximum, 1)
      .number({'w', nullptr}, "COUNT", "spread them over this many open adapters (1)", test.width, 1);
  const auto operands = parse(options);
  if (!operands) return std::nullopt;
  test.names = *operands;
  return Command{settings_, test};
}

std::optional<Command> Parser::features() {
  Features test;
  Options options = common_options(
      "Usage: dapltest -T F -f GROUP [OPTION]... [caseN]...\n"
      "Checks single DAT calls, without a server. The default is every case of the group.\n");
  options.text({'f', nullptr}, "GROUP", "hwconn, endpoint, pz, mem, connmgt or queryinfo", test.group);
  for (const char letter : {'s', 'i', 't', 'v'}) {
    options.add({letter, nullptr}, "VALUE", "ignored; for scripts that give it", [](Text) {});
  }
  const auto operands = parse(options);
  if (!operands) return std::nullopt;
  if (test.group.empty()) throw UsageError{"name a group with -f"};
  test.cases = *operands;
  return Command{settings_, test};
}

}  // namespace

std::optional<Command> parse_command(int argc, char** argv) {
  Words words{argv + std::min(argc, 1), argv + argc};
  if (const auto script = take_leading(words, "-f")) {
    refuse_operands(words);
    words = read_script(*script);
  }
  const std::string type = take_leading(words, "-T").value_or("S");
  if (std::ranges::find(words, "-T") != words.end()) throw UsageError{"-T must come first"};
  constexpr std::array parsers{&Parser::serve, &Parser::transaction, &Parser::performance,
                               &Parser::quit,  &Parser::limits,      &Parser::features};
  const auto parse = parsers.at(parse_choice(type.substr(0, 1), {"S", "T", "P", "Q", "L", "F"}));
  return (Parser{std::move(words)}.*parse)();
}

}  // namespace dapple::tool::dapltest

// Every function of the API, each with one valid call, in a form that lets a test spoil any argument.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "test/support/side.h"

namespace dapple::test {

inline constexpr size_t handle_types = DAT_HANDLE_TYPE_CSP + 1;

// A new object on the side, except that the adapter is the side's own.
DAT_HANDLE make_object(Side& side, DAT_HANDLE_TYPE type);
DAT_RETURN free_object(DAT_HANDLE object, DAT_HANDLE_TYPE type);

class Call;

struct Function {
  const char* name;
  DAT_RETURN (*body)(Call& call);
};

std::span<const Function> api_functions();

struct HandleArgument {
  std::optional<DAT_HANDLE_TYPE> type;        // None if any type will do.
  std::optional<DAT_RETURN_SUBTYPE> subtype;  // Of the refusal, where DAT has one for this role.
  bool may_be_null = false;
};

// A call of one function on the server's side of a pair. Arguments are numbered in the order of evaluation.
// The objects that they need are made once, so it can be repeated until it succeeds.
class Call {
 public:
  Call(const Function& function, Pair& pair);
  ~Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  [[nodiscard]] DAT_RETURN run();
  [[nodiscard]] DAT_RETURN run_with_handle(size_t index, DAT_HANDLE replacement);
  [[nodiscard]] DAT_RETURN run_with_null_pointer(size_t index);

  [[nodiscard]] const std::vector<HandleArgument>& handles() const { return handles_; }
  [[nodiscard]] size_t pointers() const { return pointers_; }
  [[nodiscard]] bool wrote_outputs() const;

 private:
  friend struct ApiTable;

  // These pass on the valid argument, unless it is the one to be spoilt.
  DAT_HANDLE handle(DAT_HANDLE valid, const HandleArgument& argument);
  void* pointer(const void* valid);

  DAT_HANDLE own(DAT_HANDLE_TYPE type, bool may_be_null = false);
  DAT_HANDLE given(DAT_HANDLE valid, DAT_HANDLE_TYPE type, bool may_be_null = false);
  DAT_HANDLE evd_as(DAT_RETURN_SUBTYPE role);
  DAT_HANDLE ia() { return own(DAT_HANDLE_TYPE_IA); }
  DAT_HANDLE pz(bool may_be_null = false) { return given(side_.pz, DAT_HANDLE_TYPE_PZ, may_be_null); }
  DAT_HANDLE connected() { return given(pair_.server.handle, DAT_HANDLE_TYPE_EP); }
  DAT_HANDLE anything();

  template <typename T>
  T* in(const T* valid) {
    return static_cast<T*>(pointer(valid));
  }
  template <typename T>
  T* out() {
    static_assert(sizeof(T) <= sizeof outputs_[0]);
    return static_cast<T*>(pointer(outputs_.at(next_pointer_).data()));
  }

  DAT_HANDLE object(DAT_HANDLE_TYPE type);
  // Runs `prepare` the first time only, and keeps its result.
  DAT_HANDLE prepared(DAT_HANDLE (*prepare)(Call& call));

  const Function& function_;
  Pair& pair_;
  Side& side_;
  std::array<DAT_HANDLE, handle_types> objects_{};
  std::optional<DAT_HANDLE> prepared_;

  // What most calls need, made in advance.
  Buffer buffer_;
  DAT_LMR_TRIPLET local_;
  DAT_RMR_TRIPLET remote_;
  DAT_RMR_TRIPLET window_{};
  Address address_{};
  DAT_IA_HANDLE opened_ = DAT_HANDLE_NULL;

  std::vector<HandleArgument> handles_;
  size_t pointers_ = 0;
  size_t next_handle_ = 0;
  size_t next_pointer_ = 0;
  std::optional<size_t> spoilt_handle_;
  std::optional<size_t> spoilt_pointer_;
  DAT_HANDLE replacement_ = DAT_HANDLE_NULL;
  bool rehearsing_ = false;
  std::array<std::array<uint64_t, 128>, 4> outputs_{};
};

}  // namespace dapple::test

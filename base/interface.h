#pragma once

namespace dapple {

// The base of abstract classes: virtual destruction, and no copies.
class Interface {
 public:
  Interface() = default;
  Interface(const Interface&) = delete;
  Interface& operator=(const Interface&) = delete;
  virtual ~Interface() = default;
};

}  // namespace dapple

#pragma once

#include <optional>

#include "dtest/datinfo/survey.h"
#include "dtest/datinfo/transfer.h"

namespace dapple::datinfo {

void print_text(const Survey& survey, const std::optional<Transfer>& transfer);
void print_json(const Survey& survey, const std::optional<Transfer>& transfer);

}  // namespace dapple::datinfo

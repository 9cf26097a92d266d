#pragma once

// Marks what libdapple shares with the two public libraries and the plug-ins. It is not a public ABI.
#define DAPPLE_EXPORT __attribute__((visibility("default")))

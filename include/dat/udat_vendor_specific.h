/* For sources that include it. Dapple declares its own additions in <dapple/>. */

#pragma once

/// From the first call of either function on, SIGINT, SIGTERM and SIGHUP wait to be asked for. So
/// they never cut a write short, and a second Ctrl-C cannot stop results.pth from being saved. That
/// call must come before any other thread starts.
namespace ksweep {

/// Readable when a signal has come.
int interrupt_descriptor();

/// Throws Interrupted if one has, in every thread that asks.
void check_interrupts();

}  // namespace ksweep

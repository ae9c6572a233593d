// Answers `vramtrace snapshot PID` from a thread that otherwise sleeps. A signal would need no
// thread, but would cut the program's system calls short, and could do nothing in an idle process.
#pragma once

namespace vramtrace::session {

// Starts the thread, if the process has a folder and none runs. Call it inside Guarded().
void Listen();

// For good.
void StopListening();

// Set where a fork must find no thread of ours, as Python warns of them. It is called after the
// fork, and sees that Listen() follows soon.
using Callback = void (*)();
inline constinit Callback listen_after_fork = nullptr;

}  // namespace vramtrace::session

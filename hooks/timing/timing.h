// The part of --timing in start-up and fork, for hooks/lifecycle.cc.
#pragma once

namespace vramtrace::timing {

// These two are for start-up, if --timing is on.
void Enable();
void WrapBlockingDriverCalls();

// The rest do nothing unless it is enabled.
void StartSampling();  // Call it inside Guarded().
// Where Python warns of other threads at a fork, the sampler's thread steps aside for it.
void PauseSamplingBeforeFork();
void ResumeSamplingInParent();
void ForgetTrainerInChild();

}  // namespace vramtrace::timing

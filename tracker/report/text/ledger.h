// A card's ledger, and what its folds foretell.
#pragma once

#include "tracker/analysis/result/result.h"
#include "tracker/report/text/page.h"

namespace vramtrace::report {

// A row for each entry.
void PrintLedger(Page& page, const analysis::Ledger& ledger);

// The lines that follow a device's verdicts. Unless the page is in full, the ledger is one of them.
void PrintOutlook(Page& page, const analysis::DeviceResult& device);

// Returns whether the process has a context on the device and nothing else, and if so says that.
bool PrintIfStray(Page& page, const analysis::DeviceResult& device);

}  // namespace vramtrace::report

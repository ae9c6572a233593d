/* The C ABI of release 0.1. What is asserted at compile time is what old binaries rely on. */
#include <cuda.h>
#include <stdio.h>
#include <string.h>
#include <vramtrace/c_api.h>

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define HAS_TYPE(name, type) _Static_assert(_Generic(name, type : 1, default : 0), #name)
#define FIELD(record, field, offset, type)                          \
  _Static_assert(offsetof(struct record, field) == offset, #field); \
  HAS_TYPE(((struct record*)0)->field, type)
/* NOLINTEND(bugprone-macro-parentheses) */

HAS_TYPE(vramtrace_fold_begin, uint32_t (*)(const char*));
HAS_TYPE(vramtrace_fold_end, void (*)(uint32_t));
HAS_TYPE(vramtrace_snapshot, const char* (*)(const char*));
HAS_TYPE(vramtrace_own, int (*)(const char*, const void*));
HAS_TYPE(vramtrace_reclaim, uint64_t (*)(void (*)(void)));
HAS_TYPE(vramtrace_analyze, const struct vramtrace_report* (*)(void));
HAS_TYPE(vramtrace_analyze_fold, const struct vramtrace_report* (*)(uint32_t));
HAS_TYPE(vramtrace_report_free, void (*)(const struct vramtrace_report*));

FIELD(vramtrace_finding, id, 0, const char*);
FIELD(vramtrace_finding, verdict, 8, const char*);
FIELD(vramtrace_finding, device, 16, const char*);
FIELD(vramtrace_finding, bytes, 24, uint64_t);
FIELD(vramtrace_finding, bytes_per_fold, 32, int64_t);
FIELD(vramtrace_finding, owner, 40, const char*);
FIELD(vramtrace_finding, site, 48, const char*);
FIELD(vramtrace_finding, fix, 56, const char*);
FIELD(vramtrace_finding, holder_count, 64, size_t);
FIELD(vramtrace_finding, holders, 72, const char* const*);
FIELD(vramtrace_report, error, 0, const char*);
FIELD(vramtrace_report, text, 8, const char*);
FIELD(vramtrace_report, json, 16, const char*);
FIELD(vramtrace_report, finding_count, 24, size_t);
FIELD(vramtrace_report, findings, 32, const struct vramtrace_finding* const*);

#define CHECK(condition) (failures += (condition) ? 0 : (puts("failed: " #condition), 1))

enum { kSize = 2 << 20 };
void* kept[3];
static int failures;
static int emptied;

static void EmptyCache(void) { ++emptied; }

int main(void) {
  CUcontext context = NULL;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  uint32_t fold = 0;
  for (int k = 0; k < 3; ++k) {
    fold = vramtrace_fold_begin("request");
    CHECK(fold != 0 && vramtrace_fold_begin("inner") == 0);
    cuMemAlloc((CUdeviceptr*)&kept[k], kSize);
    CHECK(vramtrace_own("reply", kept[k]) != 0 && vramtrace_own("none", &fold) == 0);
    vramtrace_fold_end(fold);
  }

  const struct vramtrace_report* report = vramtrace_analyze();
  if (report->finding_count != 1) return puts(report->text), 1;
  const struct vramtrace_finding* finding = report->findings[0];
  CHECK(report->error[0] == '\0' && strstr(report->text, "cuda:0") != NULL);
  CHECK(strlen(finding->id) == 16 && strstr(report->json, finding->id) != NULL);
  CHECK(strcmp(finding->verdict, "retained") == 0 && strcmp(finding->device, "cuda:0") == 0);
  CHECK(finding->bytes == 3 * kSize && finding->bytes_per_fold == kSize);
  CHECK(strcmp(finding->owner, "reply") == 0 && strstr(finding->site, "v0_1.c:") != NULL);
  CHECK(finding->fix[0] != '\0');
  CHECK(finding->holder_count > 0 && strncmp(finding->holders[0], "kept", 4) == 0);
  vramtrace_report_free(report);

  report = vramtrace_analyze_fold(fold);
  CHECK(report->finding_count == 1 && report->findings[0]->bytes == kSize);
  vramtrace_report_free(report);

  const char* path = vramtrace_snapshot("now");
  CHECK(path != NULL && strstr(path, ".vrt") != NULL);
  CHECK(vramtrace_reclaim(NULL) == 0 && vramtrace_reclaim(EmptyCache) == 0 && emptied == 1);
  return failures;
}

set(viewer ${PROJECT_SOURCE_DIR}/tools/viewer)
file(GLOB viewer_files CONFIGURE_DEPENDS ${viewer}/*)
add_custom_command(
  OUTPUT assets.cc
  COMMAND ${CMAKE_COMMAND} -DVIEWER=${viewer} -DD3=${VRAMTRACE_D3}
          -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/assets.cc -P ${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake
  DEPENDS Embed.cmake ${viewer_files} ${VRAMTRACE_D3})

vramtrace_module(html
  SOURCES ${CMAKE_CURRENT_BINARY_DIR}/assets.cc chart_json.cc html.cc process_json.cc traces.cc
  DEPS vramtrace_history vramtrace_report deps::dw)  # It has zlib.
target_compile_definitions(vramtrace_html PRIVATE VRAMTRACE_VERSION="${PROJECT_VERSION}")

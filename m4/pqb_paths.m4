# PQB_INSTALL_PATHS
# Libtool splits an install path at a space, and so does a shell that reads pkg-config's flags.
AC_DEFUN([PQB_INSTALL_PATHS], [
for pqb_path in "$prefix" "$exec_prefix" "$libdir" "$includedir"; do
  AS_CASE([$pqb_path], [*[[[:space:]]]*],
    [AC_MSG_ERROR([cannot install into "$pqb_path": choose a path without a space])])
done
])

#!/bin/sh
# A removal, as dpkg and rpm spell it, stops the service. The spool stays.
set -e
if [ -d /run/systemd/system ] && { [ "$1" = remove ] || [ "$1" = 0 ]; }; then
  systemctl disable --now mirrord.service
fi

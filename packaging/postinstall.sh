#!/bin/sh
# The service is neither enabled nor restarted: that is the operator's to time.
set -e
getent passwd mirrord >/dev/null || useradd --system --user-group --home-dir /var/lib/mirrord --shell /usr/sbin/nologin mirrord
install -d -o mirrord -g mirrord -m 0750 /var/lib/mirrord
[ ! -e /etc/mirrord/mirrord.yaml ] || chgrp mirrord /etc/mirrord/mirrord.yaml
[ ! -d /run/systemd/system ] || systemctl daemon-reload

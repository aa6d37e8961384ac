#!/bin/sh
# Two edits that leave the example fleet with moves under way. Any arguments, such as --kubeconfig, go to `berth`.
set -e

berth wait placement signage -n media "$@"
berth wait placement preview -n media "$@"

# A move that overlaps. staging-eu is leaving until preview is reported ready on staging-us.
berth patch placement preview -n media -p '{"spec": {"clusterNames": ["staging-us"]}}' "$@"
berth approve placement preview -n media "$@"

# A typo that would empty signage. The guard holds the removal until someone approves it or undoes the edit.
berth label cluster store-osaka screens=wlal --overwrite "$@"

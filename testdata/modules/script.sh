#!/bin/sh
touch /srv/work/script

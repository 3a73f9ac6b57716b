- name: Reload systemd
  systemd_service:
    daemon_reload: true

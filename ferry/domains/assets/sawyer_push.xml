<mujoco model="sawyer-push">
  <include file="sawyer.xml"/>
  <include file="push.xml"/>
</mujoco>
